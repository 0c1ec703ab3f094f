import { toUnits } from "../../kube/quantity.ts";
import { handoverAnnotations } from "../../sdk/index.ts";
import { dataReportOf } from "../backup/control/reports.ts";
import { type Instance, isReady } from "../controller/observed.ts";
import { suspension } from "../controller/suspension.ts";
import { staying } from "../protocol/membership.ts";
import { responderName } from "./requests.ts";
import { isDown, requestFor, type Scene, siteIn } from "./scene.ts";

/** A pod's start, a switchover and the removal of the old instance, or a disk's way to another node. */
const fixedSeconds = 30;
/** A modest rate for `pg_basebackup` between two nodes. */
const copiedBytesPerSecond = 50 * 2 ** 20;

/** How long a new replica takes. Until the agent has said how much data there is, the volume counts as full. */
export function copySeconds({ claim, report }: Instance): number {
  // A volume that is a folder of the node reports the whole disk.
  const bytes = Math.min(report?.dataBytes ?? Infinity, toUnits(claim.spec?.resources?.requests?.storage ?? 0));
  return fixedSeconds + Math.ceil(bytes / copiedBytesPerSecond);
}

/** Why the Cluster should begin no move. Neither a move of its own counts, nor the health of what is asked to leave. */
export function degradation(scene: Scene): string | undefined {
  const { cluster, record, instances } = scene;
  const suspended = suspension(scene);
  if (suspended) return suspended;
  if (record.systemId === undefined) return "the Cluster is being set up";
  if (record.election && !record.election.planned) return "the Cluster is failing over";
  if (scene.settings.job) return `the Backup ${scene.settings.job.name} is under way`;
  // A new replica has only the WAL from its own start, so what the others have yet to archive would go with them.
  const unarchived = scene.settings.archive && instances.find(({ pod }) => dataReportOf(pod)?.archive?.fault);
  if (unarchived) return `${unarchived.name} cannot archive its WAL`;
  // A switchover interrupts every stream for a moment.
  const moving = cluster.status?.moves?.some(({ refused }) => !refused);
  const isSound = (instance: Instance): boolean =>
    (instance.healthy && (instance.id === record.primary || record.enabled.voters.includes(instance.id))) ||
    (requestFor(scene, instance) !== undefined && !isDown(scene, instance)) ||
    (moving === true && isReady(instance.pod) && instance.report?.state !== "stuck");
  const stay = staying(record, instances);
  const primary = stay.find(({ id }) => id === record.primary);
  if (primary && isSound(primary) && stay.filter(isSound).length >= cluster.spec.instances) return undefined;
  const unwell = stay.find((instance) => !isSound(instance));
  return `the Cluster is degraded: ${unwell ? `${unwell.name} is not healthy` : "an instance is missing"}`;
}

/** What an instance's pod should say to a node autoscaler; `null` removes an annotation. */
export function offerOf(scene: Scene, instance: Instance, isMoving: boolean): Record<string, string | null> {
  const { cluster, record, instances } = scene;
  const { local, leaving, drainTaint } = siteIn(scene, instance);
  // Only a Handover can bring a spot notice's deadline, and only a pod with an offer gets one.
  const mayHaveNotice = leaving && !drainTaint && !suspension(scene);
  const stands = isMoving || mayHaveNotice || degradation(scene) === undefined;
  const copies = local || cluster.spec.instances === 1;
  const source = instances.find(({ id }) => id === record.primary) ?? instance;
  return {
    [handoverAnnotations.responder]: stands ? responderName : null,
    [handoverAnnotations.seconds]: stands ? String(copies ? copySeconds(source) : fixedSeconds) : null,
  };
}
