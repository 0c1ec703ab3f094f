import { expect, test } from "vitest";
import { matchesSelector } from "./selector.ts";

test("an empty selector matches everything and an absent one nothing", () => {
  expect([matchesSelector({}), matchesSelector(undefined, { a: "1" })]).toEqual([true, false]);
});

test.each([
  ["In", [true, false, false]],
  ["NotIn", [false, true, true]],
  ["Exists", [true, true, false]],
  ["DoesNotExist", [false, false, true]],
])("%s on a listed value, another value and no label gives %j", (operator, expected) => {
  const selector = { matchExpressions: [{ key: "constructor", operator, values: ["1"] }] };
  const labelSets = [{ constructor: "1" }, { constructor: "" }, {}];
  expect(labelSets.map((labels) => matchesSelector(selector, labels))).toEqual(expected);
});

test("every label and every expression must hold", () => {
  const selector = { matchLabels: { a: "1", b: "" }, matchExpressions: [{ key: "c", operator: "Exists" }] };
  expect(matchesSelector(selector, { a: "1", b: "", c: "x" })).toBe(true);
  expect(matchesSelector(selector, { a: "1", c: "x" })).toBe(false);
  expect(matchesSelector(selector, { a: "1", b: "" })).toBe(false);
});

test("an unknown operator is refused", () => {
  expect(() => matchesSelector({ matchExpressions: [{ key: "a", operator: "in" }] })).toThrow('selector on a: "in"');
});
