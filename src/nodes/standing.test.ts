import { expect, test } from "vitest";
import { livePodsOn, standingsOf } from "./standing.ts";

const hostname = "kubernetes.io/hostname";
const node = { metadata: { name: "a", labels: { [hostname]: "a" } } };
const claim = { metadata: { name: "a" }, spec: {} };
const volume = (host, claimRef) => ({
  metadata: { name: "data" },
  spec: {
    claimRef,
    csi: { driver: "local.amarre.dev" },
    nodeAffinity: {
      required: { nodeSelectorTerms: [{ matchExpressions: [{ key: hostname, operator: "In", values: [host] }] }] },
    },
  },
});
const pod = (metadata = {}, nodeName = undefined) => ({
  metadata: {
    name: "db",
    namespace: "shop",
    ownerReferences: [{ kind: "DaemonSet", name: "db", controller: true }],
    ...metadata,
  },
  spec: { nodeName, containers: [], volumes: [{ name: "data", persistentVolumeClaim: { claimName: "data" } }] },
});

function pins(objects, pods = []) {
  const StorageClass = [{ metadata: { name: "local" }, provisioner: "local.amarre.dev" }];
  const list = ({ kind }) => ({ StorageClass, ...objects })[kind] ?? [];
  return standingsOf([{ claim, node, pods }], { list, get: (kind) => list(kind)[0] })
    .get("a")
    .pins.map(({ rule }) => rule);
}

test("a volume pins its own node, also after its claim has gone", () => {
  expect(pins({ PersistentVolume: [volume("a")] })).toEqual(["LocalVolume"]);
  expect(pins({ PersistentVolume: [volume("b")] })).toEqual([]);
});

test("a pod's offer to move its volume does not release the node", () => {
  const offering = pod({ annotations: { "amarre.dev/handover": "anyone" } }, "a");
  expect(pins({ PersistentVolume: [volume("a", { namespace: "shop", name: "data" })] }, [offering])).toEqual([
    "LocalVolume",
  ]);
});

test("a volume that is still to be made pins a node only while a pod waits for it", () => {
  const annotations = { "volume.kubernetes.io/selected-node": "a" };
  const PersistentVolumeClaim = [
    { metadata: { name: "data", namespace: "shop", annotations }, spec: { storageClassName: "local" } },
  ];
  expect(pins({ PersistentVolumeClaim, Pod: [pod()] })).toEqual(["LocalVolume"]);
  expect(pins({ PersistentVolumeClaim })).toEqual([]);
});

test("the API server is asked for one node's pods at a time, also after a failure", async () => {
  let [asking, most, calls] = [0, 0, 0];
  async function list() {
    most = Math.max(most, ++asking);
    await new Promise(setImmediate);
    asking--;
    if (++calls === 1) throw new Error("no answer");
    return [];
  }
  const answers = await Promise.allSettled([1, 2, 3].map(() => livePodsOn(node, { client: { list } })));
  expect([most, answers.map(({ status }) => status)]).toEqual([1, ["rejected", "fulfilled", "fulfilled"]]);
});
