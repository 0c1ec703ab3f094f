import type { Readable } from "node:stream";
import type { StoreSpec } from "../../../kinds/object-store.ts";

/** A store, with the values of the Secrets that it names, by field. */
export interface Access {
  readonly spec: StoreSpec;
  readonly secrets: Readonly<Record<string, string>>;
}

export interface Entry {
  readonly key: string;
  readonly bytes: number;
}

export interface Page {
  readonly entries: readonly Entry[];
  /** Only when asked for, and then in place of what is in them. Each ends with a slash. */
  readonly folders: readonly string[];
  readonly next: string | undefined;
}

export interface Listing {
  readonly byFolder?: boolean;
  readonly from?: string | undefined;
  readonly most?: number;
}

export interface Writing {
  readonly replace?: boolean;
  readonly tags?: Readonly<Record<string, string>> | undefined;
  readonly encryption?: "AES256" | "aws:kms" | undefined;
}

/** An object that appears only once it is finished. */
export interface Parts {
  /** They count from 1. */
  add(number: number, body: Buffer, signal: AbortSignal): Promise<void>;
  finish(count: number, signal: AbortSignal): Promise<boolean>;
}

/** What S3 and Azure Blob have in common. A write gives false, and changes nothing, if its key is taken. */
export interface Bucket {
  /** In the order of the keys. */
  page(prefix: string, listing: Listing, signal: AbortSignal): Promise<Page>;
  read(key: string, offset: number, signal: AbortSignal): Promise<Readable>;
  put(key: string, body: Buffer, writing: Writing, signal: AbortSignal): Promise<boolean>;
  begin(key: string, writing: Writing, signal: AbortSignal): Promise<Parts>;
  /** Drops the parts of unfinished objects, which are billed until then. */
  abandon(prefix: string, signal: AbortSignal): Promise<void>;
  remove(key: string, signal: AbortSignal): Promise<void>;
}

/** The HTTP status and the service's own word for it, if the store has answered at all. */
export function refusalIn(error: unknown): { readonly status: number; readonly code: string } | undefined {
  const field = (of: unknown, name: string): unknown => (of instanceof Object ? Reflect.get(of, name) : undefined);
  const status = field(error, "statusCode") ?? field(field(error, "$metadata"), "httpStatusCode");
  if (typeof status !== "number" || status < 300) return undefined;
  return { status, code: String(field(error, "Code") ?? field(error, "code") ?? field(error, "name")) };
}

/** False if the write was refused since its key is taken. */
export async function unlessTaken(write: Promise<unknown>): Promise<boolean> {
  try {
    await write;
    return true;
  } catch (error) {
    const { status, code } = refusalIn(error) ?? {};
    if (status === 412 || code === "BlobAlreadyExists") return false;
    throw error;
  }
}
