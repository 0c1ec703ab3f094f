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
  const { lab, teardown } = await startSharedLab();
  project.provide("sharedCluster", { root: lab.home.root });
  return teardown;
}
