import { Cluster } from "../kinds/cluster.ts";
import { changeFaults, clusterFaults, clusterWarnings } from "../kinds/cluster-faults.ts";
import { fenceWarning, operationFaults } from "../kinds/cluster-operations.ts";
import { Database } from "../kinds/database.ts";
import { DatabaseRole } from "../kinds/database-role.ts";
import { catalogFaults, catalogKinds } from "../kinds/image-catalog.ts";
import { Pooler } from "../kinds/pooler.ts";
import { fieldsWithoutEffect, unsupportedFields } from "../kinds/unsupported-fields.ts";
import { controller, type Resource, validator } from "../sdk/index.ts";

/** So that labels, annotations and finalizers can be changed while the operator is down. */
const matchConditions = [{ name: "spec-changes", expression: "oldObject == null || object.spec != oldObject.spec" }];

const mostListed = 10;

function verdictOn(faults: readonly string[]): { refuse: string } | undefined {
  const more = faults.length > mostListed ? [`and ${faults.length - mostListed} more`] : [];
  return faults.length > 0 ? { refuse: [...faults.slice(0, mostListed), ...more].join("; ") } : undefined;
}

/** For a resource with `keepUnknownFields` whose schema says all the rest. */
function refusingByName(kind: Resource) {
  return validator(kind, {
    matchConditions,
    validate(object, { warn }) {
      const spec = "spec" in object ? object.spec : undefined;
      for (const warning of fieldsWithoutEffect(kind, spec)) warn(warning);
      return verdictOn(unsupportedFields(kind, spec));
    },
  });
}

export const specValidators = [
  validator(Cluster, {
    matchConditions,
    validate(cluster, { old, warn }) {
      for (const warning of clusterWarnings(cluster, old)) warn(warning);
      return verdictOn(old ? changeFaults(old, cluster) : clusterFaults(cluster));
    },
  }),
  validator(Cluster, {
    name: "cluster-annotations",
    // Annotations can be changed while the operator is down. The status reports what gets past.
    failurePolicy: "Ignore",
    timeout: "2s",
    validate(cluster, { old, warn }) {
      const warning = fenceWarning(cluster, old, old?.status?.instanceNames ?? []);
      if (warning) warn(warning);
      const known = new Set(old ? operationFaults(old) : []);
      return verdictOn([...operationFaults(cluster)].filter((fault) => !known.has(fault)));
    },
  }),
  ...catalogKinds.map((kind) =>
    validator(kind, { matchConditions, validate: (catalog) => verdictOn(catalogFaults(catalog)) }),
  ),
  ...[Database, DatabaseRole, Pooler].map(refusingByName),
];

/** A catalogue has no status, so what got past admission is told in an Event. */
export const catalogCheckers = catalogKinds.map((kind) =>
  controller(kind, {
    reconcile(catalog, { event }) {
      for (const fault of catalogFaults(catalog)) event("InvalidSpec", fault, { warning: true });
    },
  }),
);
