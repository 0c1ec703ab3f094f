import type { Cluster } from "../../kinds/cluster.ts";
import { clusterAnnotations } from "../../kinds/cluster-names.ts";
import { toUnits } from "../../kube/quantity.ts";
import { monitoringOf } from "../metrics/settings.ts";
import type { Policy, Settings } from "../protocol/settings.ts";
import { digestOf } from "./digest.ts";

/** `volumeBytes` is what the volumes really hold, which may lag behind the spec. */
export function settingsOf(cluster: Cluster, volumeBytes = toUnits(cluster.spec.storage.size)): Settings {
  const { postgresql, bootstrap } = cluster.spec;
  const { secret: _, ...initdb } = bootstrap.initdb;
  const asked = Object.entries(postgresql?.parameters ?? {});
  const parameters = Object.fromEntries(
    voidsThePromise(cluster) ? asked.filter((entry) => !skipsTheWait(entry)) : asked,
  );
  const tuning = { volumeBytes, parameters, hba: postgresql?.pg_hba ?? [] };
  return {
    version: 1,
    policy: policyOf(cluster),
    monitoring: monitoringOf(cluster),
    tuning: { digest: digestOf(tuning), ...tuning },
    initdb: { ...initdb, owner: initdb.owner ?? initdb.database },
  };
}

/** Whether the parameters would let commits return without the replica that a failover counts on. */
export function voidsThePromise(cluster: Cluster): boolean {
  const { instances, postgresql } = cluster.spec;
  const countsOnReplicas = instances > 1 && policyOf(cluster).durability !== "async";
  return countsOnReplicas && Object.entries(postgresql?.parameters ?? {}).some(skipsTheWait);
}

function skipsTheWait([name, value]: readonly [string, string]): boolean {
  return name.toLowerCase() === "synchronous_commit" && !/^(on|true|yes|1|remote_apply)$/i.test(value);
}

function policyOf({ metadata, spec }: Cluster): Policy {
  const failoverDelayMs = (spec.failoverDelay ?? 0) * 1000;
  const synchronous = spec.postgresql?.synchronous;
  if (synchronous) return { durability: synchronous.dataDurability, acks: synchronous.number, failoverDelayMs };
  const durability = metadata.annotations?.[clusterAnnotations.replication] === "async" ? "async" : "preferred";
  return { durability, acks: 1, failoverDelayMs };
}
