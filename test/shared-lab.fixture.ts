import { readFile } from "node:fs/promises";
import { parseAllDocuments } from "yaml";
import { packagePath } from "../src/image/package-root.ts";
import { type Lab, labAt, newLab, removeLab } from "./lab.fixture.ts";

/** Starts a cluster of real nodes with the quickstart's NodePool `default` in it. */
export async function startSharedLab(
  upFlags: readonly string[] = [],
): Promise<{ lab: Lab; teardown: () => Promise<void> }> {
  // The cluster of AMARRE_E2E_HOME gets this build, and is left running.
  const kept = process.env.AMARRE_E2E_HOME;
  const lab = kept ? labAt(kept) : await newLab();
  const teardown = async () => (kept ? undefined : removeLab(lab));
  try {
    await lab.amarre(["up", ...upFlags]);
    const objects = parseAllDocuments(await readFile(packagePath("examples", "quickstart.yaml"), "utf8"));
    const items = objects.map((document) => document.toJS()).filter(({ kind }) => kind !== "Cluster");
    await lab.kubectl(["apply", "-f", "-"], { input: JSON.stringify({ apiVersion: "v1", kind: "List", items }) });
  } catch (error) {
    await teardown();
    throw error;
  }
  return { lab, teardown };
}
