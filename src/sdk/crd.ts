import { z } from "zod";
import type { CustomResourceDefinition, JSONSchemaProps } from "../kube/generated/apiextensions.ts";
import { groupOf } from "../kube/kind.ts";
import type { Resource } from "./resource.ts";
import { mirroredChecks, overrides } from "./schema.ts";

const condition = z.object({
  type: z.string().max(316),
  status: z.enum(["True", "False", "Unknown"]),
  reason: z.string().max(1024),
  message: z.string().max(32_768),
  lastTransitionTime: z.iso.datetime(),
  observedGeneration: z.int().optional(),
});
const conditions = z.array(condition).meta({ "x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"] });

const expressible = new Set(
  "string number boolean enum literal object array record optional nonoptional nullable default prefault readonly".split(
    " ",
  ),
);

/** The CustomResourceDefinition of a resource. Throws, naming the field, on a schema that a CRD cannot express. */
export function crdOf({ apiVersion, kind, plural, namespaced, definition }: Resource): CustomResourceDefinition {
  const { spec, status = z.object({}), description, shortNames, categories, columns, scale } = definition;
  const root = z.object({
    apiVersion: z.string().optional(),
    kind: z.string().optional(),
    metadata: z.object({}).optional(),
    spec,
    status: status.partial().extend({ conditions: conditions.optional() }).optional(),
  });
  const group = groupOf(apiVersion);
  const version = {
    name: apiVersion.slice(group.length + 1),
    served: true,
    storage: true,
    schema: { openAPIV3Schema: { ...openApiOf(root, kind, definition.keepUnknownFields), description } },
    subresources: { status: {}, scale },
    additionalPrinterColumns: columns,
  };
  return {
    apiVersion: "apiextensions.k8s.io/v1",
    kind: "CustomResourceDefinition",
    metadata: { name: `${plural}.${group}` },
    spec: {
      group,
      scope: namespaced ? "Namespaced" : "Cluster",
      names: { kind, plural, singular: kind.toLowerCase(), shortNames, categories },
      versions: [version],
    },
  };
}

type Path = readonly (string | number)[];

function openApiOf(root: z.ZodType, kind: string, keepUnknownFields = false): JSONSchemaProps {
  function refuse(path: Path, what: string, instead: string): never {
    const field = path.filter((part) => part !== "properties").join(".");
    throw new Error(`${kind} ${field}: a CRD cannot express ${what}; use ${instead}`);
  }
  const schema = z.toJSONSchema(root, {
    target: "openapi-3.0",
    io: "input",
    unrepresentable: "any",
    override({ zodSchema, jsonSchema, path }) {
      const { type, checks = [] } = zodSchema._zod.def;
      if (checks.some((check) => /^(custom|overwrite)$/.test(check._zod.def.check) && !mirroredChecks.has(check))) {
        refuse(path, "a refinement", "withRules()");
      }
      const lost = lostIn(zodSchema, jsonSchema);
      if (lost) refuse(path, ...lost);
      // The API server checks a default against the rules before it fills in the defaults inside it.
      if (type === "prefault") jsonSchema.default = z.parse(zodSchema, undefined);
      if (keepUnknownFields && type === "object" && path[1] === "spec") jsonSchema.additionalProperties = {};
      const replacement = overrides.get(zodSchema)?.openApi;
      if (replacement) Object.assign(jsonSchema, replacement);
      else if (!expressible.has(type) && !(type === "unknown" && path.at(-1) === "additionalProperties"))
        refuse(path, `zod's ${type}`, "an object, an enum, intOrString() or opaque()");
      else toStructural(jsonSchema);
    },
  });
  const [reference] = referencesIn(schema, []);
  if (reference) refuse(reference, "a schema that contains itself, or has an id", "opaque()");
  // The round trip drops what zod attaches for its own use.
  return JSON.parse(JSON.stringify(schema));
}

function referencesIn(node: unknown, path: Path): Path[] {
  if (typeof node !== "object" || node === null) return [];
  if ("$ref" in node && typeof node.$ref === "string") return [path];
  return Object.entries(node).flatMap(([key, child]) => referencesIn(child, [...path, key]));
}

/** What of a schema would be dropped on the way to a CRD, or be refused by the server in its own words; and the cure. */
function lostIn(schema: z.core.$ZodTypes, json: z.core.JSONSchema.BaseSchema): [string, string] | undefined {
  const { def } = schema._zod;
  if (def.type === "object" && def.catchall && !/^(never|unknown)$/.test(def.catchall._zod.def.type)) {
    return ["fixed fields beside a catchall", "an object or a record"];
  }
  if (def.type === "record" && !isPlainString(def.keyType)) return ["a check on a record's keys", "withRules()"];
  if ((def.type === "literal" || def.type === "enum") && !json.type) return ["values of mixed types", "one type"];
  if (def.type !== "string") return undefined;
  for (const check of [schema, ...(def.checks ?? [])]) {
    if (!(check instanceof z.core.$ZodCheckStringFormat)) continue;
    const { pattern, format } = check._zod.def;
    if (!pattern) return [`the format ${format}`, "regex()"];
    if (/[ims]/.test(pattern.flags) || /\(\?<?[=!]|\\[1-9]/.test(pattern.source.replaceAll("\\\\", ""))) {
      return ["a pattern with flags, look-arounds or back-references", "a plainer regex()"];
    }
  }
  return undefined;
}

function isPlainString({ _zod: { def } }: z.core.$ZodType): boolean {
  return def.type === "string" && !def.checks?.length && !("format" in def);
}

/** Kubernetes' structural schemas are narrower than OpenAPI 3.0. */
function toStructural(schema: z.core.JSONSchema.BaseSchema): void {
  const open = schema.properties && schema.additionalProperties;
  const anyValue = JSON.stringify(schema.additionalProperties) === "{}";
  if (open || anyValue) schema["x-kubernetes-preserve-unknown-fields"] = true;
  if (schema.properties || anyValue) delete schema.additionalProperties;
  if (schema.properties && Object.keys(schema.properties).length === 0) delete schema.properties;
  if (schema.minimum === Number.MIN_SAFE_INTEGER) delete schema.minimum;
  if (schema.maximum === Number.MAX_SAFE_INTEGER) delete schema.maximum;
  if (schema.format === "date-time") delete schema.pattern;
  for (const part of schema.allOf ?? []) delete part.type;
  delete schema.readOnly;
  delete schema.contentEncoding;
}
