import { randomUUID } from "node:crypto";
import { join } from "node:path";
import { afterAll, beforeAll, beforeEach } from "vitest";
import { eventually } from "../../testing/eventually.ts";
import { TestNode, whyNoLoopDevices } from "./test-node.fixture.ts";

export const mebibyte = 2 ** 20;
export const size = 300 * mebibyte;
const obstacle = whyNoLoopDevices();
export let node: TestNode;

beforeAll(async () => {
  if (obstacle && process.env.CI) throw new Error(obstacle);
  if (obstacle) return;
  node = await TestNode.create();
  await node.startPlugin();
});
beforeEach(({ skip }) => skip(obstacle !== undefined, obstacle));
afterAll(() => node?.remove());

/** The calls that the kubelet makes for one volume. */
export function newVolume(mountFlags: string[] = []) {
  const id = `pvc-${randomUUID()}`;
  const folder = join(node.kubelet, id);
  const [staging, target] = [join(folder, "staging"), join(folder, "a pod")];
  const volumeCapability = { mount: { fsType: "xfs", mountFlags }, accessMode: { value: 1 } };
  const request = { volumeId: id, stagingTargetPath: staging, targetPath: target, volumeCapability };
  const caller = (name: "stage" | "unstage" | "publish" | "unpublish") => (changes?: object) =>
    node.call(name, { ...request, ...changes });
  const volume = {
    id,
    folder,
    staging,
    target,
    file: () => node.at(target, "rows"),
    create: () => node.order("create", id, size),
    stage: caller("stage"),
    publish: caller("publish"),
    unpublish: caller("unpublish"),
    unstage: caller("unstage"),
    erase: () => node.order("erase", id),
    async mount() {
      await volume.create();
      await volume.stage();
      await volume.publish();
    },
    async unmount() {
      await volume.unpublish();
      await volume.unstage();
      await eventually("the loop device to clear", async () => (await node.loopsOf(id)).length === 0);
    },
    async discard() {
      await volume.unmount();
      await volume.erase();
    },
  };
  return volume;
}
