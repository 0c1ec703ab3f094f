/** Volumes that grow before they fill. The claims are raised, and the Cluster's spec stays the user's. */
import { Cluster } from "../../kinds/cluster.ts";
import { clusterLabels, walClaimName } from "../../kinds/cluster-names.ts";
import { isPaused } from "../../kinds/cluster-operations.ts";
import { limitAnnotations, sizeOf, sizePattern } from "../../kinds/cluster-storage.ts";
import { mayPass, messageOf } from "../../kube/errors.ts";
import { PersistentVolumeClaim } from "../../kube/generated/core.ts";
import { controllerOf } from "../../kube/kind.ts";
import { toUnits } from "../../kube/quantity.ts";
import { controller, only, type Stored } from "../../sdk/index.ts";
import { clusterScope, InstancePod } from "../access/reports.ts";
import { dataReportOf, podsOf } from "../backup/control/reports.ts";

type Field = keyof typeof limitAnnotations;

/** On a claim: the size of its file system when it was last raised. An older report must not raise it again. */
const grownFromAnnotation = "amarre.dev/grown-from";
const mebibyte = 2 ** 20;

const askedBytes = ({ spec }: PersistentVolumeClaim): number => toUnits(spec?.resources?.requests?.storage ?? 0);

/** What a new instance's volume needs: the spec's size, or what the others have grown to. */
export function grownBytes(cluster: Stored<Cluster>, field: Field, claims: readonly PersistentVolumeClaim[]): number {
  const role = field === "storage" ? "PG_DATA" : "PG_WAL";
  const fellows = claims.filter(
    ({ metadata }) =>
      controllerOf(metadata)?.uid === cluster.metadata.uid && metadata.labels?.[clusterLabels.pvcRole] === role,
  );
  return Math.max(toUnits(sizeOf(cluster.spec[field] ?? {})), ...fellows.map(askedBytes));
}

export type Growth = { readonly toBytes: number } | { readonly reason: string; readonly why: string };

/** What to do for a claim whose file system, of `totalBytes`, is short of room. */
export function growthOf(
  cluster: Cluster,
  field: Field,
  claim: PersistentVolumeClaim,
  totalBytes: number,
): Growth | undefined {
  const [asked, held] = [askedBytes(claim), toUnits(claim.status?.capacity?.storage ?? 0)];
  // It is a folder of a larger disk, which no claim can change.
  if (totalBytes > 1.1 * Math.max(asked, held)) return undefined;
  const [annotation, short] = [limitAnnotations[field], `the volume ${claim.metadata.name} is short of room`];
  if (held < asked || claim.metadata.annotations?.[grownFromAnnotation] === String(totalBytes)) {
    return { reason: "Growing", why: `${short}, and has yet to grow` };
  }
  const limit = cluster.metadata.annotations?.[annotation];
  if (!limit || !sizePattern.test(limit)) {
    return { reason: "NearlyFull", why: `${short}: raise ${field}.size, or set the annotation ${annotation}` };
  }
  // Some clouds let a disk grow only a few times a day, so the steps are large.
  const toBytes = Math.min(
    toUnits(limit),
    Math.ceil(Math.max(1.5 * held, held + 512 * mebibyte) / mebibyte) * mebibyte,
  );
  return toBytes > held
    ? { toBytes }
    : { reason: "AtLimit", why: `${short}, and at the limit of ${limit}: raise ${annotation}` };
}

export const volumeGrowth = controller(Cluster, {
  name: "volume-growth",
  reads: [InstancePod],
  writes: [only(PersistentVolumeClaim, { ...clusterScope, verbs: ["patch"] })],
  filter: (cluster) => !isPaused(cluster),
  async reconcile(cluster, context) {
    const troubles: { reason: string; why: string }[] = [];
    for (const pod of podsOf(cluster, context)) {
      const names = { storage: pod.metadata.name, walStorage: walClaimName(pod.metadata.name) };
      for (const field of ["storage", "walStorage"] as const) {
        const totalBytes = dataReportOf(pod)?.tight?.[field];
        const claim = totalBytes ? context.get(PersistentVolumeClaim, names[field]) : undefined;
        const growth = totalBytes && claim && growthOf(cluster, field, claim, totalBytes);
        if (!claim || !growth) continue;
        if ("why" in growth) {
          troubles.push(growth);
          continue;
        }
        const storage = growth.toBytes % mebibyte ? String(growth.toBytes) : `${growth.toBytes / mebibyte}Mi`;
        const metadata = { annotations: { [grownFromAnnotation]: String(totalBytes) } };
        try {
          await context.patch(PersistentVolumeClaim, claim, {
            metadata,
            spec: { resources: { requests: { storage } } },
          });
          context.event("GrowingVolume", `the volume ${names[field]} is short of room, and grows to ${storage}`);
        } catch (error) {
          if (mayPass(error)) throw error;
          troubles.push({ reason: "CannotGrow", why: `the volume ${names[field]} cannot grow: ${messageOf(error)}` });
        }
      }
    }
    const worst = troubles.find(({ reason }) => reason !== "Growing") ?? troubles[0];
    if (!worst) return { conditions: { DiskSpace: null } };
    const message = troubles.map(({ why }) => why).join("; ");
    if (worst.reason !== "Growing") context.event(worst.reason, message, { warning: true });
    return { conditions: { DiskSpace: { status: false, reason: worst.reason, message } }, again: "1m" };
  },
});
