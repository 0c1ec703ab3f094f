/** Turns the API server's OpenAPI v2 document into TypeScript, one module for each API group. */
import { z } from "zod";

const Schema = z.object({
  $ref: z.string().optional(),
  type: z.string().optional(),
  format: z.string().optional(),
  required: z.array(z.string()).optional(),
  get items() {
    return Schema.optional();
  },
  get additionalProperties() {
    return Schema.optional();
  },
  get properties() {
    return z.record(z.string(), Schema).optional();
  },
});
type Schema = z.infer<typeof Schema>;
const Definitions = z.record(z.string(), Schema);

const Operation = z.object({
  "x-kubernetes-group-version-kind": z.object({ group: z.string(), version: z.string(), kind: z.string() }).optional(),
});
const OpenApi = z.object({
  definitions: Definitions,
  paths: z.record(z.string(), z.object({ post: Operation.optional() })),
});

/** Module name to the prefix of its definitions. */
const modules = {
  meta: "io.k8s.apimachinery.pkg.apis.meta.v1.",
  core: "io.k8s.api.core.v1.",
  admission: "io.k8s.api.admissionregistration.v1.",
  apiextensions: "io.k8s.apiextensions-apiserver.pkg.apis.apiextensions.v1.",
  apps: "io.k8s.api.apps.v1.",
  autoscaling: "io.k8s.api.autoscaling.v2.",
  batch: "io.k8s.api.batch.v1.",
  coordination: "io.k8s.api.coordination.v1.",
  discovery: "io.k8s.api.discovery.v1.",
  networking: "io.k8s.api.networking.v1.",
  node: "io.k8s.api.node.v1.",
  policy: "io.k8s.api.policy.v1.",
  rbac: "io.k8s.api.rbac.v1.",
  scheduling: "io.k8s.api.scheduling.v1.",
  storage: "io.k8s.api.storage.v1.",
};

/** Definitions whose JSON form is not the one that OpenAPI v2 can state. */
const special: Record<string, string> = {
  Quantity: "string | number",
  IntOrString: "string | number",
  JSONSchemaPropsOrArray: "JSONSchemaProps",
  JSONSchemaPropsOrBool: "JSONSchemaProps | boolean",
};

interface Endpoint {
  readonly apiVersion: string;
  readonly plural: string;
  readonly namespaced: boolean;
}

function endpointsOf(paths: z.infer<typeof OpenApi>["paths"]): Map<string, Endpoint> {
  const endpoints = new Map<string, Endpoint>();
  for (const [path, { post }] of Object.entries(paths)) {
    const id = post?.["x-kubernetes-group-version-kind"];
    if (!id || path.includes("{name}")) continue;
    const apiVersion = id.group ? `${id.group}/${id.version}` : id.version;
    const name = `${id.group.split(".")[0] || "core"}.${id.version}.${id.kind}`;
    endpoints.set(name, { apiVersion, plural: lastPart(path, "/"), namespaced: path.includes("{namespace}") });
  }
  return endpoints;
}

function lastPart(text: string, separator: string): string {
  return text.slice(text.lastIndexOf(separator) + 1);
}

export function typeSources(document: unknown, version: string): Map<string, string> {
  const { definitions, paths } = OpenApi.parse(document);
  const endpoints = endpointsOf(paths);
  const endpointOf = (name: string): Endpoint | undefined => endpoints.get(name.split(".").slice(-3).join("."));
  const moduleOf = (name: string): string | undefined =>
    Object.entries(modules).find(([, prefix]) => name.startsWith(prefix))?.[0];
  const wanted = new Set(Object.keys(definitions).filter((name) => moduleOf(name) && endpointOf(name)));
  const imports = new Map(Object.keys(modules).map((name) => [name, new Set<string>()]));
  const bodies = new Map(Object.keys(modules).map((name) => [name, new Map<string, string>()]));

  function reference(name: string, from: string): string {
    const short = lastPart(name, ".");
    const [target, home] = [definitions[name] ?? {}, moduleOf(name)];
    if (!target.properties || !home) return special[short] ?? (target.type === "string" ? "string" : "unknown");
    wanted.add(name);
    if (home === from) return short;
    imports.get(from)?.add(home);
    return `${home}.${short}`;
  }

  function typeOf(schema: Schema, from: string): string {
    if (schema.$ref) return reference(lastPart(schema.$ref, "/"), from);
    if (schema.items) return `readonly (${typeOf(schema.items, from)})[]`;
    if (schema.additionalProperties) return `{ readonly [key: string]: ${typeOf(schema.additionalProperties, from)} }`;
    if (schema.type === "integer") return "number";
    return schema.type === "object" ? "unknown" : (schema.type ?? "unknown");
  }

  function declare(name: string, from: string): string {
    const [short, schema, endpoint] = [lastPart(name, "."), definitions[name] ?? {}, endpointOf(name)];
    const fields = Object.entries(schema.properties ?? {})
      .filter(([field]) => !endpoint || !["apiVersion", "kind", "metadata"].includes(field))
      .map(
        ([field, value]) =>
          `readonly "${field}"${schema.required?.includes(field) ? "" : "?"}: ${typeOf(value, from)};`,
      )
      .join("\n");
    if (!endpoint) return `export interface ${short} {\n${fields}\n}`;
    const { apiVersion, plural, namespaced } = endpoint;
    return `export interface ${short} extends KubeObject<"${apiVersion}", "${short}"> {\n${fields}\n}
export const ${short}: Kind<${short}> = { apiVersion: "${apiVersion}", kind: "${short}", plural: "${plural}", namespaced: ${namespaced} };`;
  }

  // A Set's iteration visits what declare() adds to it.
  for (const name of wanted) {
    const from = moduleOf(name);
    if (from) bodies.get(from)?.set(name, declare(name, from));
  }
  return new Map(
    [...bodies].map(([name, body]) => {
      const lines = [
        `// Generated by \`npm run generate\` from the OpenAPI document of Kubernetes ${version}. Do not edit.`,
        ...(name === "meta" ? [] : ['import type { Kind, KubeObject } from "../kind.ts";']),
        ...[...(imports.get(name) ?? [])].sort().map((other) => `import type * as ${other} from "./${other}.ts";`),
        ...[...body.keys()].sort().map((key) => `\n${body.get(key)}`),
      ];
      return [name, `${lines.join("\n")}\n`];
    }),
  );
}
