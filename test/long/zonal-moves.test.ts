import { afterAll, beforeAll, expect, it } from "vitest";
import { Client } from "../../src/kube/client.ts";
import { Namespace, PersistentVolumeClaim } from "../../src/kube/generated/core.ts";
import { Journey } from "../journey.fixture.ts";
import { reasonToSkip } from "../lab.fixture.ts";
import { startSharedLab } from "../shared-lab.fixture.ts";

const obstacle = await reasonToSkip();
let shared: Awaited<ReturnType<typeof startSharedLab>>;
beforeAll(async () => {
  if (!obstacle) shared = await startSharedLab();
});
afterAll(() => shared?.teardown());

it("databases on zonal disks lose no row to consolidation, drift or a spot notice", { timeout: 30 * 60_000 }, async ({
  skip,
}) => {
  skip(obstacle !== undefined, obstacle);
  const [client, namespace] = [await Client.connect({ kubeconfig: shared.lab.home.kubeconfig }), "zonal"];
  await client.create(Namespace, { metadata: { name: namespace } });
  const journey = new Journey(shared.lab, client, namespace);
  const volumes = async () =>
    (await client.list(PersistentVolumeClaim, { namespace, labelSelector: "cnpg.io/cluster=trio" })).map(
      ({ spec }) => spec.volumeName,
    );
  try {
    await journey.start({ oversized: true, storageClass: "amarre-zonal" });
    const before = await volumes();
    const outcomes = await journey.measure(async () => {
      await journey.consolidate();
      await journey.drift();
      expect(await volumes()).toEqual(before);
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
    client.close();
  }
});
