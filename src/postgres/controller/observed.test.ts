import { expect, test } from "vitest";
import { instancesOf, sharesNodeAnnotation } from "./observed.ts";
import { observe } from "./scene.fixture.ts";

test("a pod that got a node of its own just as it was allowed to share one is not replaced", () => {
  const { cluster, record } = observe();
  const claimWith = (annotations) => ({ metadata: { name: "db-1", uid: "u", annotations } });
  const instanceOf = (claim, pods) => instancesOf(cluster, record, [claim], pods, "amarre")[0];
  const { wantedPod } = instanceOf(claimWith({}), []);
  const isOutdatedOn = (nodeName) =>
    instanceOf(claimWith({ [sharesNodeAnnotation]: "true" }), [{ ...wantedPod, spec: { ...wantedPod.spec, nodeName } }])
      .outdated;
  expect([isOutdatedOn(undefined), isOutdatedOn("a")]).toEqual([true, false]);
});
