import { expect, test } from "vitest";
import { Batch } from "./batch.ts";

test("a batch closes a second after its last pod", () => {
  const batch = new Batch();
  expect(batch.remainingMs(["a"], 0)).toBe(1000);
  expect(batch.remainingMs(["a", "b"], 600)).toBe(1000);
  expect(batch.remainingMs(["a", "b"], 1500)).toBe(100);
  expect(batch.remainingMs(["a", "b"], 1700)).toBe(0);
});

test("a steady stream of pods closes it after ten seconds", () => {
  const batch = new Batch();
  const remaining = Array.from({ length: 21 }, (_, index) => batch.remainingMs([`pod-${index}`], index * 500));
  expect(remaining.indexOf(0)).toBe(20);
});

test("pods that a closed batch could not place open no new one", () => {
  const batch = new Batch();
  batch.remainingMs(["a"], 0);
  batch.close();
  expect(batch.remainingMs(["a"], 5000)).toBeUndefined();
  expect(batch.remainingMs(["a", "b"], 6000)).toBe(1000);
});
