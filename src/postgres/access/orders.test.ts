import { describe, expect, it } from "vitest";
import { Cluster } from "../../kinds/cluster.ts";
import { Database } from "../../kinds/database.ts";
import type { Stored } from "../../kube/kind.ts";
import type { Orders } from "./declaration.ts";
import { ordersLimit, ordersOf } from "./orders.ts";
import { verifierFor } from "./passwords.ts";
import { nextRotation } from "./rotation-schedule.ts";

const cluster = {
  metadata: { name: "base" },
  spec: Cluster.definition.spec.parse({ storage: { size: "1Gi" } }),
} as Cluster;

function database(name: string, spec: object = {}, metadata: object = {}) {
  const defaults = { cluster: { name: "base" }, name: "shop", owner: "app", databaseReclaimPolicy: "delete" };
  return {
    kind: "Database",
    metadata: { name, uid: name, creationTimestamp: "2026-01-01T00:00:00Z", ...metadata },
    spec: Database.definition.spec.parse({ ...defaults, ...spec }),
  } as Stored<Database>;
}

const deleted = { deletionTimestamp: "2026-02-01T00:00:00Z" };
const orders = (databases: Stored<Database>[], previous?: Orders) =>
  ordersOf({ cluster, logins: [], roles: [], databases, previous, secret: () => undefined });
const summary = ({ databases }: Orders) => databases.map(({ holder, spec }) => `${holder?.name} ${spec.ensure}`);

describe("of two objects that name one database", () => {
  const held = orders([database("b")]);

  it("the older gets it", () => {
    const older = database("b", {}, { creationTimestamp: "2025-01-01T00:00:00Z" });
    expect(summary(orders([database("a"), older]))).toEqual(["b present"]);
  });

  it("the holder keeps it from one made in the same second", () => {
    expect(summary(orders([database("a"), database("b")], held))).toEqual(["b present"]);
  });

  it("the loser drops nothing, even when the holder has gone first", () => {
    expect(summary(orders([database("a", {}, deleted)], held))).toEqual([]);
  });

  it("a deleted holder passes it on undropped, and drops it only when alone", () => {
    expect(summary(orders([database("a"), database("b", {}, deleted)], held))).toEqual(["a present"]);
    expect(summary(orders([database("b", {}, deleted)], held))).toEqual(["b absent"]);
    expect(summary(orders([database("b", { databaseReclaimPolicy: "retain" }, deleted)], held))).toEqual([]);
  });
});

it("the newest objects are left out when the orders would outgrow their Secret", () => {
  const many = Array.from({ length: 1001 }, (_, index) =>
    database(`d${index}`, { name: `d${index}` }, { creationTimestamp: new Date(index * 1000).toISOString() }),
  );
  const { full, databases } = orders(many);
  expect([full, databases.length, databases.at(-1)?.name]).toEqual([true, ordersLimit.objects, "d999"]);
});

it("a verifier is kept while it stands for the password, and a hashed password passes as it is", () => {
  const known = verifierFor("one");
  expect(verifierFor("one", known)).toBe(known);
  expect(verifierFor("one")).not.toBe(known);
  expect(verifierFor("two", known)).not.toBe(known);
  expect(verifierFor(known)).toBe(known);
});

describe("a rotation's schedule", () => {
  const last = new Date("2026-03-10T12:00:00Z");

  it.each([
    ["720h", "2026-04-09T12:00:00.000Z"],
    ["0 3 1 * *", "2026-04-01T03:00:00.000Z"],
  ])("%s falls due at %s", (schedule, due) => {
    expect(nextRotation(schedule, last).toISOString()).toBe(due);
  });

  it.each(["", "30d", "1s", "* * * * * *", "0 0 30 2 *", "61 * * * *"])("%j is refused", (schedule) => {
    expect(() => nextRotation(schedule, last)).toThrow(/amarre.dev\/password-rotation must be/);
  });
});
