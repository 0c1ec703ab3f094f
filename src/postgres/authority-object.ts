import type { Client } from "../kube/client.ts";
import { isApiError } from "../kube/errors.ts";
import { ConfigMap } from "../kube/generated/core.ts";
import type { Stored } from "../kube/kind.ts";
import type { Authority } from "./protocol/authority.ts";
import type { Settings } from "./protocol/settings.ts";
import { encode } from "./protocol/wire.ts";

/** The data of the ConfigMap `X-authority`. Settings change only together with the record's revision. */
export function authorityData(record: Authority | undefined, settings?: Settings): Record<string, string> {
  return { ...(record && { authority: encode(record) }), ...(settings && { settings: encode(settings) }) };
}

/** Compare-and-swap. Undefined means that it lost; an error means that the write may yet land. */
export async function swapAuthority(
  client: Client,
  { metadata }: Stored<ConfigMap>,
  record: Authority,
  timeoutMs: number,
): Promise<Stored<ConfigMap> | undefined> {
  const patch = { metadata: { resourceVersion: metadata.resourceVersion }, data: authorityData(record) };
  try {
    return await client.patch(ConfigMap, metadata, patch, { timeoutMs });
  } catch (error) {
    if (isApiError(error, 409)) return undefined;
    throw error;
  }
}
