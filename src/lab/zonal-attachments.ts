import { nodeLabels } from "../kinds/node-labels.ts";
import { Node, PersistentVolume } from "../kube/generated/core.ts";
import { VolumeAttachment } from "../kube/generated/storage.ts";
import { type Client, controller, type Logger, operator, run } from "../sdk/index.ts";
import { zonalDriverName } from "../storage/driver.ts";

const attachments = controller(VolumeAttachment, {
  reads: [Node, PersistentVolume],
  writes: [VolumeAttachment],
  filter: ({ spec, status }) => spec.attacher === zonalDriverName && !status?.attached,
  // Two at once could each find the disk free.
  concurrency: 1,
  async reconcile(attachment, { get, list, patch }) {
    const { nodeName, source } = attachment.spec;
    const volume = source.persistentVolumeName ?? "";
    const [term] = get(PersistentVolume, volume)?.spec?.nodeAffinity?.required?.nodeSelectorTerms ?? [];
    const zone = term?.matchExpressions?.[0]?.values?.[0];
    const holder = list(VolumeAttachment, { fields: { "spec.source.persistentVolumeName": volume } }).find(
      ({ status }) => status?.attached,
    );
    const message =
      get(Node, nodeName)?.metadata.labels?.[nodeLabels.zone] !== zone
        ? `${volume} is in zone ${zone}, and ${nodeName} is not`
        : holder && `${volume} is attached to ${holder.spec.nodeName}`;
    if (message && message === attachment.status?.attachError?.message) return;
    const status = { attached: !message, attachError: message ? { message } : null };
    await patch(VolumeAttachment, attachment, { status }, { subresource: "status" });
  },
});

/** Plays a cloud's part for zonal disks, until the signal aborts: each is attached to one node at a time, in its zone. */
export function attachZonalDisks(client: Client, signal: AbortSignal, log?: Logger): Promise<void> {
  return run(operator("zonal-disks", [attachments], { election: false }), { client, signal, log });
}
