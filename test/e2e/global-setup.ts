/** Starts the cluster that the files of test/e2e share, with the quickstart's NodePool `default` in it. */
import { readFile } from "node:fs/promises";
import type { TestProject } from "vitest/node";
import { parseAllDocuments } from "yaml";
import { packagePath } from "../../src/image/package-root.ts";
import { labAt, newLab, reasonToSkip, removeLab } from "../lab.fixture.ts";

declare module "vitest" {
  interface ProvidedContext {
    sharedCluster: { root: string } | { obstacle: string };
  }
}

export default async function setup(project: TestProject): Promise<(() => Promise<void>) | undefined> {
  const obstacle = await reasonToSkip();
  if (obstacle) return void project.provide("sharedCluster", { obstacle });
  // The cluster of AMARRE_E2E_HOME gets this build, and is left running.
  const kept = process.env.AMARRE_E2E_HOME;
  const lab = kept ? labAt(kept) : await newLab();
  const teardown = async () => (kept ? undefined : removeLab(lab));
  try {
    await lab.amarre(["up"]);
    const objects = parseAllDocuments(await readFile(packagePath("examples", "quickstart.yaml"), "utf8"));
    const items = objects.map((document) => document.toJS()).filter(({ kind }) => kind !== "Cluster");
    await lab.kubectl(["apply", "-f", "-"], { input: JSON.stringify({ apiVersion: "v1", kind: "List", items }) });
  } catch (error) {
    await teardown();
    throw error;
  }
  project.provide("sharedCluster", { root: lab.home.root });
  return teardown;
}
