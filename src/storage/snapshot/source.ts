/** What ties a claim, a VolumeSnapshot and its content together. */
import { LocalSnapshot } from "../../kinds/local-snapshot.ts";
import { snapshotGroup, VolumeSnapshot, VolumeSnapshotContent } from "../../kinds/volume-snapshot.ts";
import { Node, type PersistentVolumeClaim } from "../../kube/generated/core.ts";
import { fromBytes } from "../../kube/quantity.ts";
import { type Context, type Stored, trueCondition } from "../../sdk/index.ts";

export const sourceKinds = [VolumeSnapshot, VolumeSnapshotContent, LocalSnapshot, Node] as const;

/** The VolumeSnapshot of its own namespace that a claim starts from. The API server keeps the two fields alike. */
export function snapshotNameOf({ spec, metadata }: PersistentVolumeClaim): string | undefined {
  const source = spec?.dataSourceRef ?? spec?.dataSource;
  const isHere = (spec?.dataSourceRef?.namespace ?? metadata.namespace) === metadata.namespace;
  return source?.kind === VolumeSnapshot.kind && source.apiGroup === snapshotGroup && isHere ? source.name : undefined;
}

/** A tenant can write any content's name in a VolumeSnapshot, so only the content's word counts. */
export function isBoundTo({ spec }: VolumeSnapshotContent, { metadata }: Stored<VolumeSnapshot>): boolean {
  return spec.volumeSnapshotRef.uid === metadata.uid;
}

/** The copy that a new volume of this driver and size can start from, or why there is none. */
export function findOrigin(
  name: string,
  wanted: { readonly driver: string; readonly sizeBytes: number },
  { get }: Pick<Context<(typeof sourceKinds)[number]>, "get">,
): LocalSnapshot | { readonly refusal: string } {
  const refuse = (why: string) => ({ refusal: `spec.dataSource: VolumeSnapshot ${name} ${why}` });
  const snapshot = get(VolumeSnapshot, name);
  if (!snapshot) return refuse("does not exist");
  const { readyToUse, error, boundVolumeSnapshotContentName = "" } = snapshot.status ?? {};
  const content = get(VolumeSnapshotContent, boundVolumeSnapshotContentName);
  if (!readyToUse || !content || !isBoundTo(content, snapshot)) {
    return refuse(error?.message ? `cannot be used: ${error.message}` : "is not ready yet");
  }
  if (content.spec.driver !== wanted.driver) return refuse(`is of ${content.spec.driver}, not ${wanted.driver}`);
  const copy = get(LocalSnapshot, content.status?.snapshotHandle ?? "");
  if (!copy || !trueCondition(copy, "Ready") || !get(Node, copy.spec.nodeName)) return refuse("has lost its data");
  const sizeBytes = copy.status?.sizeBytes ?? 0;
  if (sizeBytes <= wanted.sizeBytes) return copy;
  return { refusal: `spec.resources.requests.storage: VolumeSnapshot ${name} needs at least ${fromBytes(sizeBytes)}` };
}
