import type { Client } from "../../../kube/client.ts";
import { messageOf } from "../../../kube/errors.ts";
import { Secret } from "../../../kube/generated/core.ts";
import type { ObjectKey } from "../../../kube/kind.ts";
import { watch } from "../../../kube/watch.ts";
import { warner } from "../log.ts";

/** Calls `seen` with each version of one Secret, until the signal ends it. */
export async function followSecret(
  client: Client,
  { namespace, name }: ObjectKey,
  signal: AbortSignal,
  seen: (secret: Secret) => void,
): Promise<void> {
  const warn = warner();
  for await (const event of watch(client, Secret, { namespace, fieldSelector: `metadata.name=${name}`, signal })) {
    try {
      if (event.type === "failed") throw event.error;
      if (event.type === "listed") for (const secret of event.objects) seen(secret);
      if (event.type === "changed") seen(event.object);
      warn(undefined);
    } catch (error) {
      warn(`cannot follow the Secret ${name}: ${messageOf(error)}`);
    }
  }
}
