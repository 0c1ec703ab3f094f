/** Starts the cluster that the files of test/e2e share, with the quickstart's NodePool `default` in it. */
import type { TestProject } from "vitest/node";
import { reasonToSkip } from "../lab.fixture.ts";
import { startSharedLab } from "../shared-lab.fixture.ts";

declare module "vitest" {
  interface ProvidedContext {
    sharedCluster: { root: string } | { obstacle: string };
  }
}

export default async function setup(project: TestProject): Promise<(() => Promise<void>) | undefined> {
  const obstacle = await reasonToSkip();
  if (obstacle) return void project.provide("sharedCluster", { obstacle });
  // Upgraded at once, it has the kubelets of both versions to offer.
  const { lab, teardown } = await startSharedLab(process.env.AMARRE_E2E_HOME ? [] : ["--kubernetes-version", "1.33"]);
  try {
    await lab.amarre(["lab", "upgrade"]);
    await lab.amarre(["up"]);
  } catch (error) {
    await teardown();
    throw error;
  }
  project.provide("sharedCluster", { root: lab.home.root });
  return teardown;
}
