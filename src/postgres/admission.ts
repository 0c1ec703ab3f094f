import { Backup, RestoreDrill, ScheduledBackup } from "../kinds/backup.ts";
import { Cluster } from "../kinds/cluster.ts";
import { changeFaults, clusterFaults, clusterWarnings } from "../kinds/cluster-faults.ts";
import { fenceWarning, operationFaults } from "../kinds/cluster-operations.ts";
import { scheduleFaults } from "../kinds/cron-schedule.ts";
import { Database } from "../kinds/database.ts";
import { DatabaseRole } from "../kinds/database-role.ts";
import { catalogFaults, catalogKinds } from "../kinds/image-catalog.ts";
import { Publication, Subscription } from "../kinds/logical-replication.ts";
import { ObjectStore } from "../kinds/object-store.ts";
import { Pooler } from "../kinds/pooler.ts";
import { fieldsWithoutEffect, unsupportedFields } from "../kinds/unsupported-fields.ts";
import { type Context, controller, type Resource, validator } from "../sdk/index.ts";
import { objectStoreFaults } from "./backup/control/sources.ts";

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
  ...[Database, DatabaseRole, Pooler, Publication, Subscription, Backup].map(refusingByName),
  validator(ScheduledBackup, {
    matchConditions,
    validate(scheduled, { warn }) {
      for (const warning of fieldsWithoutEffect(ScheduledBackup, scheduled.spec)) warn(warning);
      return verdictOn([...unsupportedFields(ScheduledBackup, scheduled.spec), ...scheduleFaults(scheduled)]);
    },
  }),
  validator(RestoreDrill, { matchConditions, validate: (drill) => verdictOn(scheduleFaults(drill)) }),
  validator(ObjectStore, {
    matchConditions,
    validate(store, { warn }) {
      for (const warning of fieldsWithoutEffect(ObjectStore, store.spec)) warn(warning);
      return verdictOn(objectStoreFaults(store));
    },
  }),
];

/** These have no status to say it in, so what got past admission is told in an Event. */
export const specCheckers = [
  ...catalogKinds.map((kind) =>
    controller(kind, { reconcile: (catalog, { event }) => tell(catalogFaults(catalog), event) }),
  ),
  controller(ObjectStore, { reconcile: (store, { event }) => tell(objectStoreFaults(store), event) }),
];

function tell(faults: readonly string[], event: Context["event"]): void {
  for (const fault of faults) event("InvalidSpec", fault, { warning: true });
}
