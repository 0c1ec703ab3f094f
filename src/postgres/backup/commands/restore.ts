/** The Cluster that `amarre pg restore` makes. The original is never touched. */
import type { Backup } from "../../../kinds/backup.ts";
import type { Cluster } from "../../../kinds/cluster.ts";
import { applicationOf } from "../../../kinds/cluster-bootstrap.ts";
import { defaultPostgresImage } from "../../../kinds/cluster-names.ts";
import { formatTimeMicros, parseTimeMicros } from "../../../kinds/cluster-recovery.ts";
import { limitAnnotations } from "../../../kinds/cluster-storage.ts";
import type { Client } from "../../../kube/client.ts";
import { PersistentVolumeClaim } from "../../../kube/generated/core.ts";
import type { DraftOf } from "../../../kube/kind.ts";
import { grownBytes } from "../../controller/growth.ts";
import { spanOf } from "../contract.ts";
import { completed, spanIn } from "../control/sources.ts";
import type { History } from "./history.ts";
import { judge, type Verdict } from "./reachable.ts";

export interface RestoreRequest {
  readonly name: string;
  /** Without it, the latest point. */
  readonly to?: string | undefined;
  readonly backup?: string | undefined;
  readonly storage?: string | undefined;
}

export async function prepareRestore(
  client: Client,
  history: History,
  request: RestoreRequest,
): Promise<{ verdict: Verdict; manifest: DraftOf<typeof Cluster> }> {
  const micros = request.to === undefined ? undefined : parseTimeMicros(request.to);
  if (request.to !== undefined && micros === undefined)
    throw new Error("--to must be a time such as 2026-03-01T14:30:00Z");
  const recoveryTarget = micros === undefined ? undefined : { targetTime: formatTimeMicros(micros) };
  const backup = chosenBackup(history, request.backup, micros);
  const { store } = history;
  const spec = await likeness(client, history, request, backup);
  const { secret: _, ...application } = history.cluster ? applicationOf(history.cluster) : {};
  const source = store && { name: `${history.name}-archive`, barmanObjectStore: store };
  const recovery = {
    ...application,
    source: source?.name,
    backup: backup && { name: backup.metadata.name },
    recoveryTarget,
  };
  const limits = Object.entries(history.cluster?.metadata.annotations ?? {}).filter(([key]) =>
    Object.values(limitAnnotations).some((limit) => limit === key),
  );
  const manifest = {
    metadata: {
      name: request.name,
      namespace: history.namespace,
      ...(limits.length > 0 && { annotations: Object.fromEntries(limits) }),
    },
    spec: { ...spec, bootstrap: { recovery }, externalClusters: source && [source] },
  };
  if (!store) {
    const alone = `there is no archive, so only the moment of a snapshot can be restored${backup ? `, such as ${backup.status?.stoppedAt}` : ""}`;
    return { manifest, verdict: { reachable: backup !== undefined && micros === undefined, why: alone } };
  }
  const span = backup?.spec.method === "volumeSnapshot" ? spanIn(backup) : undefined;
  const segmentBytes = (history.cluster?.spec.bootstrap.initdb?.walSegmentSize ?? 16) * 2 ** 20;
  const asked = span
    ? { target: { ...recoveryTarget, backupID: request.backup }, snapshot: { ...spanOf(span), segmentBytes } }
    : { target: { ...recoveryTarget, backupID: backup?.status?.backupId } };
  return { manifest, verdict: await judge(client, history, store, asked) };
}

/** Undefined leaves the choice among the archive's base backups to the recovery. */
function chosenBackup({ name, backups }: History, wanted: string | undefined, micros: bigint | undefined) {
  if (wanted) {
    const named = completed(backups).find(({ metadata }) => metadata.name === wanted);
    if (!named) throw new Error(`Cluster ${name} has no completed Backup ${wanted}`);
    return named;
  }
  const isEarlier = ({ status }: Backup): boolean =>
    micros === undefined || (parseTimeMicros(status?.stoppedAt ?? "") ?? 0n) <= micros;
  const earlier = completed(backups).filter(isEarlier);
  // A local snapshot may have died with its node.
  return earlier.every(({ spec }) => spec.method === "volumeSnapshot") ? earlier.at(-1) : undefined;
}

/** The original's spec, without what is its alone: its names, its sources, and its folder in the store. */
async function likeness(
  client: Client,
  { cluster, backups, name, namespace }: History,
  request: RestoreRequest,
  backup: Backup | undefined,
) {
  if (!cluster) {
    if (!request.storage)
      throw new Error(`Cluster ${name} is gone, so give the size of the new one's volume with --storage`);
    const { majorVersion, snapshotBackupStatus } = (backup ?? completed(backups).at(-1))?.status ?? {};
    const storage = { size: request.storage };
    const hasWalSnapshot = backup && snapshotBackupStatus?.elements.some(({ type }) => type === "PG_WAL");
    const imageName = majorVersion ? defaultPostgresImage.replace(/:\d+/, `:${majorVersion}`) : undefined;
    return { instances: 1, imageName, storage, walStorage: hasWalSnapshot ? storage : undefined };
  }
  const { replica, certificates, managed, plugins, backup: backedUp, ...spec } = cluster.spec;
  const claims = await client.list(PersistentVolumeClaim, { namespace });
  const sized = (field: "storage" | "walStorage") => ({
    ...spec[field],
    size: `${Math.ceil(grownBytes(cluster, field, claims) / 2 ** 20)}Mi`,
  });
  const store = backedUp?.barmanObjectStore;
  return {
    ...spec,
    imageName: spec.imageCatalogRef ? undefined : (spec.imageName ?? cluster.status?.image),
    storage: { ...sized("storage"), ...(request.storage && { size: request.storage }) },
    walStorage: spec.walStorage && sized("walStorage"),
    managed: managed?.roles && { roles: managed.roles },
    backup: backedUp && { ...backedUp, barmanObjectStore: store && { ...store, serverName: undefined } },
    plugins: plugins?.map((plugin) => ({ ...plugin, parameters: { ...plugin.parameters, serverName: request.name } })),
  };
}
