import { expect, test } from "vitest";
import { kubernetesVersionAnnotation } from "../../kinds/node-labels.ts";
import { pool, smallTypes } from "../../planner/cluster.fixture.ts";
import { Market } from "../market.ts";
import { fixedLaunches } from "./launch.ts";

test.each([
  ["1.34", 2],
  ["1.32", 0],
])("a fixed pool pinned to %s, where only 1.34 has an image, launches %i nodes", async (pin, count) => {
  const market = new Market({
    serves: () => true,
    instanceTypes: async () => smallTypes,
    images: async (_, version) => (version === "1.34" ? [{ id: "image" }] : []),
  });
  const context = {
    get: () => undefined,
    list: () => [],
    client: { request: async () => ({ gitVersion: "v1.34.3" }) },
  };
  const pinned = { ...pool(), metadata: { name: "default", annotations: { [kubernetesVersionAnnotation]: pin } } };
  expect(await fixedLaunches(2, pinned, [], market, context)).toHaveLength(count);
});
