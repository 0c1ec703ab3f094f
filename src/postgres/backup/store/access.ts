import type { StoreSpec } from "../../../kinds/object-store.ts";
import type { Access } from "./bucket.ts";

type Read = (kind: "Secret", reference: { readonly name: string; readonly key: string }) => Promise<string>;

/** Reads the Secrets that a store names. */
export async function accessTo(spec: StoreSpec, read: Read): Promise<Access> {
  const fields = Object.entries({ endpointCA: spec.endpointCA, ...spec.s3Credentials, ...spec.azureCredentials });
  const secrets: Record<string, string> = {};
  for (const [field, reference] of fields) {
    if (typeof reference !== "object") continue;
    // A value that was made with echo ends in a line break.
    secrets[field] = (await read("Secret", reference)).trim();
    if (!secrets[field]) throw new Error(`the key ${reference.key} of the Secret ${reference.name} is empty`);
  }
  return { spec, secrets };
}
