import type { StoreSpec } from "../../../kinds/object-store.ts";

export interface Location {
  /** The address of an Azure storage account. */
  readonly account: string | undefined;
  readonly bucket: string;
  /** The server's folder in the bucket, with a slash at its end. */
  readonly root: string;
}

export function locate({ destinationPath, serverName }: StoreSpec): Location {
  const [, scheme, host = "", path = ""] = /^(\w+):\/\/([^/]+)(.*)$/.exec(destinationPath) ?? [];
  const parts = path.split("/").filter(Boolean);
  const rootOf = (folders: readonly string[]): string => [...folders, serverName, ""].join("/");
  if (scheme === "s3") return { account: undefined, bucket: host, root: rootOf(parts) };
  // An emulator has the account in its path.
  const account = [`${scheme}://${host}`, ...(host.includes(".blob.") ? [] : parts.splice(0, 1))].join("/");
  return { account, bucket: parts[0] ?? "", root: rootOf(parts.slice(1)) };
}

/** For messages. */
export function addressOf({ destinationPath, serverName }: StoreSpec): string {
  return `${destinationPath.replace(/\/+$/, "")}/${serverName}`;
}

/** The same for two stores if they are one archive. */
export function identityOf(store: StoreSpec): string {
  return `${addressOf(store)}${store.endpointURL ? ` at ${store.endpointURL}` : ""}`;
}
