// A folder of src/ may import only the folders after it.
const layers = [
  "cli",
  "dashboard",
  "lab",
  "install",
  "scaffold",
  "testing",
  "control-plane",
  "image",
  "nodes",
  "postgres",
  "storage",
  "providers",
  "inventory",
  "planner",
  "catalog",
  "kinds",
  "sdk",
  "kube",
];
const folders = (names) => `^src/(${names.join("|")})/`;
const operators = ["nodes", "postgres", "storage"];
const rule = (name, from, to) => ({ name, severity: "error", from, to });

module.exports = {
  forbidden: [
    rule("no-cycle", {}, { circular: true }),
    rule("resolvable", {}, { couldNotResolve: true }),
    rule("known-folder", { path: "^src/", pathNot: folders(layers) }, {}),
    ...layers
      .slice(1)
      .map((layer, above) =>
        rule(`${layer}-imports-down`, { path: folders([layer]) }, { path: folders(layers.slice(0, above + 1)) }),
      ),
    rule("operators-stand-alone", { path: folders(operators) }, { path: folders(operators), pathNot: "^src/$1/" }),
    rule(
      "sdk-by-its-public-face",
      { path: folders(operators) },
      { path: "^src/sdk/", pathNot: "^src/sdk/index\\.ts$" },
    ),
    rule("no-io", { path: folders(["planner", "kinds"]) }, { dependencyTypes: ["core"] }),
    rule("no-client", { path: folders(["planner", "kinds"]) }, { path: "^src/(kube/client|sdk/index)\\.ts$" }),
  ],
  options: {
    tsPreCompilationDeps: true,
    doNotFollow: { path: "node_modules" },
    exclude: { path: "\\.(test|fixture)\\.ts$" },
    enhancedResolveOptions: { exportsFields: ["exports"], conditionNames: ["import", "require", "node", "default"] },
  },
};
