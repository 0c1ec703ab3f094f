import { expect, test } from "vitest";
import { nextStep } from "./next-step.ts";

const at = (seconds) => new Date(seconds * 1000).toISOString();
const readySince = (seconds) => ({ conditions: [{ type: "Ready", status: "True", lastTransitionTime: at(seconds) }] });
const old = (labels) => ({
  metadata: { name: "old", labels, annotations: { "amarre.dev/handover": "surge" } },
  spec: { nodeName: "leaving" },
  status: readySince(0),
});
const released = old({ "amarre.dev/surged": "abc" });
const replacement = (status, nodeName = "other", metadata = {}) => ({
  metadata: {
    name: "new",
    creationTimestamp: at(101),
    ownerReferences: [{ kind: "ReplicaSet", controller: true }],
    ...metadata,
  },
  spec: { nodeName },
  status,
});
const web = (spec = {}) => ({ metadata: { name: "web" }, spec });
const claim = (mode) => ({ metadata: { name: "data" }, spec: { accessModes: [mode] } });
const quota = { status: { conditions: [{ type: "ReplicaFailure", status: "True", message: "exceeded quota" }] } };

test.each([
  ["a serving pod", { pod: old() }, "release", "starts a replacement"],
  ["a pod on a shared volume", { pod: old(), claims: [claim("ReadWriteMany")] }, "release", "starts"],
  ["a pod on a disk", { pod: old(), claims: [claim("ReadWriteOnce")] }, "refuse", "PersistentVolumeClaim data"],
  ["the strategy Recreate", { pod: old(), deployment: web({ strategy: { type: "Recreate" } }) }, "refuse", "Recreate"],
  ["a pod that did not opt in", { pod: { ...old(), metadata: { name: "old" } } }, "refuse", "annotation"],
  ["a pod of no Deployment", { deployment: undefined }, "refuse", "only the pods of a Deployment"],
  ["a pod that serves nobody", { pod: { ...old(), status: {} } }, "remove", "not Ready"],
  ["no replacement yet", { siblings: [released] }, "wait", "0 of 1"],
  ["a replacement that starts", { siblings: [replacement({})] }, "wait", "0 of 1"],
  ["a Ready replacement", { siblings: [replacement(readySince(109))] }, "remove", "all its replicas"],
  [
    "one inside minReadySeconds",
    { siblings: [replacement(readySince(109))], deployment: web({ minReadySeconds: 5 }) },
    "wait",
    "0 of 1",
  ],
  [
    "one that is stopping",
    { siblings: [replacement(readySince(102), "other", { deletionTimestamp: at(105) })] },
    "wait",
    "0 of 1",
  ],
  ["one on the same node", { siblings: [replacement(readySince(102), "leaving")] }, "refuse", "node that is leaving"],
  ["a quota", { replicaSet: quota }, "refuse", "exceeded quota"],
  ["the progress deadline", { nowMs: 701_000 }, "refuse", "progressDeadlineSeconds"],
])("%s", (_, observed, action, why) => {
  const base = { pod: released, deployment: web(), siblings: [], claims: [], askedMs: 100_000, nowMs: 110_000 };
  expect(nextStep({ ...base, ...observed })).toEqual({ action, why: expect.stringContaining(why) });
});
