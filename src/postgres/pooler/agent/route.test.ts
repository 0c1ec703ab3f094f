import { expect, test } from "vitest";
import { type Authority, firstAuthority } from "../../protocol/authority.ts";
import { candidatesOf, longestHoldMs, routeOf } from "./route.ts";

const member = (host: string) =>
  ({ name: host, state: "active", address: { host, port: 5432, peerPort: 8001 } }) as const;
const record: Authority = {
  ...firstAuthority("a", "a", 1),
  members: { a: member("a"), b: member("b"), away: member("away") },
  enabled: { voters: ["b"], acks: 1 },
};
const hosts = (of: Authority, type: "rw" | "ro" | "r") => candidatesOf(of, type).map(({ address }) => address.host);

test("each type is offered the instances of its Service, and nobody a primary during an election", () => {
  expect([hosts(record, "rw"), hosts(record, "ro"), hosts(record, "r")]).toEqual([["a"], ["b"], ["a", "b"]]);
  const electing = { ...record, election: { planned: false, seals: {} } };
  expect([hosts(electing, "rw"), hosts(electing, "r")]).toEqual([[], ["b"]]);
});

test("clients go to the instances that are proven, and wait for one only so long", () => {
  const candidates = candidatesOf(record, "r");
  expect(routeOf(candidates, candidates.slice(1), 0)).toEqual({ servers: [member("b").address], hold: false });
  expect(routeOf(candidates, [], longestHoldMs - 1).hold).toBe(true);
  expect(routeOf(candidates, [], longestHoldMs)).toEqual({
    servers: [member("a").address, member("b").address],
    hold: false,
  });
});
