// The unit tests' properties, on many more random clusters.
process.env.PLANNER_SEEDS ??= "120";
await import("../../src/planner/properties.test.ts");
