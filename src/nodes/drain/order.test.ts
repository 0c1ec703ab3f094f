import { expect, test } from "vitest";
import { nextToLeave } from "./order.ts";

const pod = (name, { owner = "ReplicaSet", metadata = {}, status = {}, ...spec } = {}) => ({
  metadata: { name, ownerReferences: [{ kind: owner }], ...metadata },
  spec,
  status,
});
const names = (pods, nowMs = 0) => nextToLeave(pods, 0, nowMs).map(({ metadata }) => metadata.name);

test("ordinary pods leave first, then ordinary daemons, critical pods and critical daemons", () => {
  const priorityClassName = "system-node-critical";
  const pods = [
    pod("a"),
    pod("b", { owner: "DaemonSet" }),
    pod("c", { priorityClassName }),
    pod("d", { owner: "DaemonSet", priorityClassName }),
  ];
  expect(pods.map((_, gone) => names(pods.slice(gone).reverse()))).toEqual([["a"], ["b"], ["c"], ["d"]]);
});

test("finished and static pods, and daemons that would come back, hold up nothing", () => {
  const tolerations = [{ operator: "Exists" }];
  const pods = [
    pod("done", { status: { phase: "Succeeded" } }),
    pod("static", { owner: "Node" }),
    pod("cni", { owner: "DaemonSet", tolerations }),
  ];
  expect(names(pods)).toEqual([]);
  expect(names([pod("app", { tolerations })])).toEqual(["app"]);
  expect(names([pod("again", { tolerations, metadata: { creationTimestamp: new Date(1000).toISOString() } })])).toEqual(
    [],
  );
});

test("a stopping pod is waited for until a minute past its grace period", () => {
  const stopping = pod("a", { metadata: { deletionTimestamp: new Date(0).toISOString() } });
  expect(names([stopping], 59_000)).toEqual(["a"]);
  expect(names([stopping], 61_000)).toEqual([]);
});
