import { expect, test } from "vitest";
import { crowdOf, nextOpeningStep } from "./opening.ts";

const opening = (fields = {}) => ({
  initializedForMs: 0,
  reserved: true,
  waiting: 0,
  bindable: 0,
  daemonsWaiting: false,
  ...fields,
});
const step = (...all) =>
  nextOpeningStep(
    all[0],
    crowdOf(
      all,
      all.reduce((sum, { waiting }) => sum + waiting, 0),
    ),
  );
const starting = opening({ initializedForMs: undefined, waiting: 1, bindable: 1 });

test("pods are bound once the node is initialised, and then it opens", () => {
  expect(step(starting)).toBe("wait");
  expect(step(opening({ waiting: 2, bindable: 1 }))).toBe("bind");
  expect(step(opening({ waiting: 1 }))).toBe("uncordon");
});

test("it stays shut while pods wait for other nodes, but not for ever", () => {
  expect(step(opening({ initializedForMs: 60_000 }), starting)).toBe("wait");
  expect(step(opening({ initializedForMs: 120_000 }), starting)).toBe("uncordon");
  expect(step(opening({ initializedForMs: 15_000, waiting: 1 }), starting)).toBe("uncordon");
});

test("its DaemonSets get their room before pods that are left to the scheduler", () => {
  const other = opening({ waiting: 1 });
  expect(step(opening({ initializedForMs: 3000, daemonsWaiting: true }), other)).toBe("wait");
  expect(step(opening({ initializedForMs: 3000 }), other)).toBe("uncordon");
});

test("an open node keeps its claim on pods until they are placed, or have had their chance", () => {
  expect(step(opening({ reserved: false, waiting: 1 }))).toBe("wait");
  expect(step(opening({ reserved: false }))).toBe("forget");
  expect(step(opening({ reserved: false, waiting: 1, initializedForMs: 45_000 }))).toBe("forget");
});
