import fc from "fast-check";
import { expect, test } from "vitest";
import { fromBytes, fromMilli, isQuantity, toMilli, toUnits } from "./quantity.ts";

test.each([
  ["250m", 250, 1],
  ["0.07", 70, 1],
  [1.1, 1100, 2],
  [".5", 500, 1],
  ["100n", 1, 1],
  ["1500u", 2, 1],
  ["2k", 2e6, 2000],
  ["1.5Gi", 1.5 * 2 ** 30 * 1000, 1.5 * 2 ** 30],
  ["1.1G", 1.1e12, 1.1e9],
  ["12e3", 12e6, 12_000],
  ["1E-3", 1, 1],
  ["1E", 1e21, 1e18],
  ["+0", 0, 0],
])("%s is %d thousandths, and rounds up to %d", (quantity, milli, units) => {
  expect([toMilli(quantity), toUnits(quantity)]).toEqual([milli, units]);
});

test.each(["", "1GB", "1K", "1 Gi", "Gi", "1ki", "0x10", "1e", "1\n", Number.NaN])("%j is not a quantity", (text) => {
  expect(isQuantity(text)).toBe(false);
  expect(() => toUnits(text)).toThrow("is not a quantity");
});

test("a written quantity is short, and reads back exactly", () => {
  expect([fromBytes(1.5 * 2 ** 30), fromBytes(0), fromMilli(2000), fromMilli(2500)]).toEqual([
    "1536Mi",
    "0",
    "2",
    "2500m",
  ]);
  const exact = fc.property(fc.nat(), fc.nat(20), (amount, shift) => {
    expect([toUnits(fromBytes(amount * 2 ** shift)), toMilli(fromMilli(amount))]).toEqual([
      amount * 2 ** shift,
      amount,
    ]);
  });
  fc.assert(exact, { seed: 1 });
});
