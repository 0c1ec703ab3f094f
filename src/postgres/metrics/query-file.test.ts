import { expect, test } from "vitest";
import { Exposition } from "./exposition.ts";
import { databasePattern, isInRange } from "./query.ts";
import { parseQueryFile } from "./query-file.ts";
import { addRow, type Row } from "./rows.ts";

function samples(metrics: string, row: Row): string[] {
  const out = new Exposition();
  for (const query of parseQueryFile(`q: {query: x, metrics: [${metrics}]}`)) addRow(out, query, row);
  return out
    .toString()
    .split("\n")
    .filter((line) => line && !line.startsWith("#"));
}

test.each([
  ["{usage: GAUGE}", "t", ["cnpg_q_v 1"]],
  ["{usage: gauge, name: w}", "-Infinity", ["cnpg_q_w -Inf"]],
  ["{usage: GAUGE}", "1970-01-01 00:01:00.5+00", ["cnpg_q_v 60.5"]],
  ["{usage: GAUGE}", null, []],
  ["{usage: DISCARD}", "1", []],
  ["{usage: DURATION}", "1m30s", ["cnpg_q_v_milliseconds 90000"]],
  ["{usage: DURATION}", "1 day 00:00:01.5", ["cnpg_q_v_milliseconds 86401500"]],
  ["{usage: MAPPEDMETRIC, metric_mapping: {low: 3}}", "low", ["cnpg_q_v 3"]],
  ["{usage: MAPPEDMETRIC, metric_mapping: {low: 3}}", "constructor", []],
])("a column of %s turns %s into %j", (about, v, lines) => {
  expect(samples(`{v: ${about}}`, { v })).toEqual(lines);
});

test("a label's text stays text", () => {
  expect(samples("{l: {usage: LABEL}}, {v: {usage: COUNTER}}", { l: '"} 1\nup\\', v: "2" })).toEqual([
    'cnpg_q_v{l="\\"} 1\\nup\\\\"} 2',
  ]);
});

test("a histogram comes from four columns", () => {
  expect(samples("{h: {usage: HISTOGRAM}}", { h: "{1,5}", h_bucket: "{2,3}", h_sum: "20", h_count: "4" })).toEqual([
    'cnpg_q_h_bucket{le="1"} 2',
    'cnpg_q_h_bucket{le="5"} 3',
    'cnpg_q_h_bucket{le="+Inf"} 4',
    "cnpg_q_h_sum 20",
    "cnpg_q_h_count 4",
  ]);
});

test.each([
  [{ v: "word" }, "its column v is not a number"],
  [{ w: "1" }, "it has no column v"],
])("the row %j is an error", (row, why) => {
  expect(() => samples("{v: {usage: GAUGE}}", row)).toThrow(why);
});

test.each([
  ["a: [", /^it is not YAML: [^\n]*line 1, column \d+$/],
  ["a: {query: x, metrics: [{v: {usage: METER}}]}", /^a\.metrics\.0\.v\.usage: /],
  ["a: {query: x, primry: true, metrics: [{v: {usage: GAUGE}}]}", /^a: .*primry/],
  ["a: {query: x, runonserver: new, metrics: [{v: {usage: GAUGE}}]}", /^a\.runonserver: /],
  ["a: {query: x, target_databases: ['[z-a]'], metrics: [{v: {usage: GAUGE}}]}", /^a\.target_databases\.0: /],
  ["a: {query: x, metrics: [{v w: {usage: LABEL}}]}", /^a: "v w" cannot be/],
  ["#".repeat(140_000), /128 KiB/],
])("faulty file %# is refused with its place", (text, why) => {
  expect(() => parseQueryFile(text)).toThrow(why);
});

test("17.4 is in the ranges that hold it", () => {
  const within = [">=17.0.0", ">= 12.0.0 <=17.4.0", "<16 || 17.4", "!=18"];
  const outside = ["<17.0.0", ">17.4.0", ">=12.0.0 <17.4.0", "!17.4.0"];
  expect([...within, ...outside].filter((range) => isInRange(170_004, range))).toEqual(within);
});

test("a database's pattern is a shell's", () => {
  const names = ["a.b1", "axb1", "a.b12", "a.bx"];
  expect(names.filter((name) => databasePattern("a.?[0-9]")?.test(name))).toEqual(["a.b1"]);
  expect(names.filter((name) => databasePattern("*1")?.test(name))).toEqual(["a.b1", "axb1"]);
});
