// Dry-runs CloudNativePG's manifests, which are kept outside the repository, on a real API server with the operator's
// webhooks: npm run check:manifests -- [FOLDER]. Each must be accepted whole, or be refused by the name of a field.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { parseAllDocuments } from "yaml";
import { z } from "zod";
import type { Client } from "../src/kube/client.ts";
import { messageOf } from "../src/kube/errors.ts";
import { postgresOperator } from "../src/postgres/operator.ts";
import { createLogger } from "../src/sdk/log.ts";
import { startTestPlane } from "../src/testing/control-plane.ts";
import { startOperator } from "../src/testing/operator.ts";

const folder = join(process.argv[2] ?? "../shared", "manifests");

const manifest = z.looseObject({
  apiVersion: z.string().regex(/\.cnpg\.io\//),
  kind: z.string(),
  metadata: z.looseObject({ name: z.string() }),
  spec: z.unknown(),
});
type Manifest = z.output<typeof manifest>;

interface Verdict {
  readonly outcome: "accepted" | "refused" | "no kind" | "FAIL";
  readonly detail?: string;
}

/** The path of every field and item, at any depth. */
function pathsIn(value: unknown, path = "spec"): string[] {
  if (value === null) return [];
  if (typeof value !== "object") return [path];
  const step = (key: string): string => (Array.isArray(value) ? `[${key}]` : `.${key}`);
  return [path, ...Object.entries(value).flatMap(([key, inner]) => pathsIn(inner, path + step(key)))];
}

async function tryOut(client: Client, object: Manifest): Promise<Verdict> {
  const kind = await client.discover(object.apiVersion, object.kind);
  if (!kind) return { outcome: "no kind" };
  const path = client.pathOf(kind, { name: "x", namespace: "default" }).replace(/\/x$/, "");
  const body = { ...object, metadata: { ...object.metadata, namespace: undefined } };
  const written = pathsIn(object.spec);
  try {
    // As a client that does not ask for strict validation.
    const query = { dryRun: "All", fieldValidation: "Ignore" };
    const stored = pathsIn((await client.request<Manifest>({ method: "POST", path, query, body })).spec);
    const dropped = written.find((field) => !stored.includes(field));
    return dropped ? { outcome: "FAIL", detail: `${dropped} is dropped without a word` } : { outcome: "accepted" };
  } catch (error) {
    const detail = messageOf(error).replace(/^.*?(denied the request|is invalid): /, "");
    const named = detail.match(/spec(\.\w+|\[\d+\])+/g) ?? [];
    return { outcome: named.some((field) => written.includes(field)) ? "refused" : "FAIL", detail };
  }
}

const objects = readdirSync(folder, { recursive: true, encoding: "utf8" })
  .filter((file) => file.endsWith(".yaml"))
  .sort()
  .flatMap((file) =>
    parseAllDocuments(readFileSync(join(folder, file), "utf8"), { version: "1.1" }).flatMap((document) => {
      const { data } = manifest.safeParse(document.toJS());
      return data ? [{ file, object: data }] : [];
    }),
  );
if (objects.length === 0) throw new Error(`${folder} has no manifest of CloudNativePG's`);

const plane = await startTestPlane({ controllers: false });
try {
  const log = createLogger("postgres", "silent");
  const operator = await startOperator(postgresOperator("amarre"), { client: plane.client, log });
  const counts = { accepted: 0, refused: 0, "no kind": 0, FAIL: 0 };
  for (const { file, object } of objects) {
    const { outcome, detail } = await tryOut(plane.client, object);
    counts[outcome]++;
    console.log(`${outcome.padEnd(8)} ${file}: ${object.kind} ${object.metadata.name}${detail ? `: ${detail}` : ""}`);
  }
  await operator.stop();
  console.log(
    `${counts.accepted} accepted, ${counts.refused} refused by field name, ${counts["no kind"]} of a kind that is not served, ${counts.FAIL} failed`,
  );
  if (counts.FAIL > 0) process.exitCode = 1;
} finally {
  await plane.stop();
}
