import { expect } from "vitest";
import { NodeClaim } from "../../src/kinds/node-claim.ts";
import { Node, Pod } from "../../src/kube/generated/core.ts";
import { eventually } from "../../src/testing/eventually.ts";
import { test } from "./cluster.fixture.ts";
import { busyboxPod } from "./pods.fixture.ts";

test("a Deployment too big for the present nodes gets new ones, and they go when it is scaled to zero", async ({
  apply,
  kubectl,
  client,
  namespace,
}) => {
  const before = new Set((await client.list(Node)).map(({ metadata }) => metadata.name));
  // No type that is cheap enough to be running already has this much memory.
  const { metadata, spec } = busyboxPod("big", { resources: { requests: { cpu: "1200m", memory: "4Gi" } } });
  await apply({
    apiVersion: "apps/v1",
    kind: "Deployment",
    metadata: { name: "big" },
    spec: {
      replicas: 2,
      selector: { matchLabels: metadata.labels },
      template: { metadata: { labels: metadata.labels }, spec },
    },
  });
  await kubectl("rollout", "status", "deployment/big", "--timeout=180s");
  const names = [...new Set((await client.list(Pod, { namespace })).map((pod) => pod.spec.nodeName))];
  expect(names.filter((name) => before.has(name))).toEqual([]);
  expect(await kubectl("get", "nodeclaim", names[0])).toMatch(/ 0\.\d+ +True /);

  await kubectl("scale", "deployment/big", "--replicas=0");
  const left = () =>
    Promise.all(names.flatMap((name) => [client.get(Node, { name }), client.get(NodeClaim, { name })]));
  await eventually("the nodes to go", async () => !(await left()).some(Boolean), { timeoutMs: 240_000 });
});
