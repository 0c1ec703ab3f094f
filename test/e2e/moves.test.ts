import { expect } from "vitest";
import { kubernetesVersionAnnotation } from "../../src/kinds/node-labels.ts";
import { readState } from "../../src/lab/state.ts";
import { Journey } from "../journey.fixture.ts";
import { test } from "./cluster.fixture.ts";

test("databases on local volumes lose no row to an upgrade of every node, nor to a spot notice", {
  timeout: 20 * 60_000,
}, async ({ lab, client, namespace, skip }) => {
  const { kubernetesVersions } = await readState(lab.home);
  if (kubernetesVersions.length < 2)
    skip("the cluster of AMARRE_E2E_HOME was not started with --kubernetes-version 1.33");
  const journey = new Journey(lab, client, namespace);
  try {
    await journey.start({ annotations: { [kubernetesVersionAnnotation]: "1.33" } });
    const outcomes = await journey.measure(async () => {
      await journey.upgrade(["pool", "upgrade", "--name", journey.name, "--kubernetes-version", "1.34"]);
      await journey.interrupt();
    });
    expect(outcomes).toMatchObject([
      { cluster: "lone", lost: 0 },
      { cluster: "trio", lost: 0 },
    ]);
  } catch (error) {
    console.error(await journey.describe());
    throw error;
  } finally {
    await journey.stop();
  }
});
