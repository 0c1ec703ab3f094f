import { expect, test } from "vitest";
import { Limits } from "./limits.ts";

const [small, large] = [2000, 8000].map((cpu) => ({ type: { capacity: { cpu } } }));
const claim = (uid, cpu) => ({ metadata: { uid }, status: cpu && { capacity: { cpu } } });
const poolOf = (limits) => ({ metadata: { name: "pool" }, spec: { limits } });

test("a launch under way counts as its largest type until its machine is known", () => {
  const [limits, pool] = [new Limits(), poolOf({ cpu: "10" })];
  const [a, b, c] = ["a", "b", "c"].map((uid) => claim(uid));
  expect(limits.reserve(a, [small, large], pool, [a, b, c])).toEqual([small, large]);
  expect(limits.reserve(b, [small, large], pool, [a, b, c])).toEqual([small]);
  expect(limits.reserve(c, [small, large], pool, [a, b, c])).toBeUndefined();
  expect(limits.reserve(c, [small, large], pool, [claim("a", "2"), c])).toEqual([small, large]);
  expect(limits.reserve(c, [small, large], pool, [claim("a", "8"), claim("b", "2"), c])).toEqual([]);
});

test("the limit on nodes counts machines, and one on a resource that no type has stops nothing", () => {
  const claims = [claim("a", "2"), claim("b")];
  expect(new Limits().reserve(claims[1], [small], poolOf({ nodes: 1 }), claims)).toEqual([]);
  expect(new Limits().reserve(claims[1], [small], poolOf({ nodes: 2, "nvidia.com/gpu": 0 }), claims)).toEqual([small]);
});
