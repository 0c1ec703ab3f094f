/** Writes src/kube/generated from the OpenAPI document of a real API server. */
import { mkdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { run } from "../src/control-plane/run.ts";
import { defaultKubernetesVersion, findProgram } from "../src/control-plane/toolchain.ts";
import { startTestPlane } from "../src/testing/control-plane.ts";
import { typeSources } from "./type-source.ts";

const folder = "src/kube/generated";

const kubectl = await findProgram("kubectl", { onProgress: console.error });
const { kubeconfig, stop } = await startTestPlane({ controllers: false });
const document = await run(kubectl.path, ["--kubeconfig", kubeconfig, "get", "--raw", "/openapi/v2"]).finally(stop);
const sources = typeSources(JSON.parse(document), `v${defaultKubernetesVersion}`);

await rm(folder, { recursive: true, force: true });
await mkdir(folder);
for (const [name, source] of sources) await writeFile(join(folder, `${name}.ts`), source);
await run("node_modules/.bin/biome", ["format", "--write", folder]);
