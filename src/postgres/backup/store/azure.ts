import { randomBytes } from "node:crypto";
import { Readable } from "node:stream";
import { type BlobHierarchyListSegment, ContainerClient, StorageSharedKeyCredential } from "@azure/storage-blob";
import { type Access, type Bucket, unlessTaken, type Writing } from "./bucket.ts";

const options = { retryOptions: { maxTries: 3, retryDelayInMs: 200 } };

async function clientOf({ spec, secrets }: Access, account: string, container: string): Promise<ContainerClient> {
  const { connectionString, storageKey, storageSasToken } = secrets;
  const url = `${account}/${container}`;
  if (connectionString) return new ContainerClient(connectionString, container, options);
  if (storageSasToken) return new ContainerClient(`${url}?${storageSasToken.replace(/^\?/, "")}`, undefined, options);
  if (storageKey) {
    const { hostname, pathname } = new URL(account);
    const name = secrets.storageAccount ?? (pathname.slice(1) || hostname.replace(/\..*/, ""));
    return new ContainerClient(url, new StorageSharedKeyCredential(name, storageKey), options);
  }
  const identity = await import("@azure/identity");
  if (spec.azureCredentials?.useDefaultAzureCredentials) {
    return new ContainerClient(url, new identity.DefaultAzureCredential(), options);
  }
  const credential = process.env.AZURE_FEDERATED_TOKEN_FILE
    ? new identity.WorkloadIdentityCredential()
    : new identity.ManagedIdentityCredential({ clientId: process.env.AZURE_CLIENT_ID });
  return new ContainerClient(url, credential, options);
}

const blockId = (number: number): string => Buffer.from(String(number).padStart(6, "0")).toString("base64");

function foldersIn({ blobPrefixes = [] }: BlobHierarchyListSegment): string[] {
  return blobPrefixes.map(({ name }) => name);
}

export async function azureBucket(access: Access, account: string, name: string): Promise<Bucket> {
  const container = await clientOf(access, account, name);
  const marks = ({ replace, tags }: Writing) => ({ tags, conditions: replace ? {} : { ifNoneMatch: "*" } });
  return {
    async page(prefix, { byFolder, from, most }, abortSignal) {
      const [asked, paging] = [
        { prefix, abortSignal },
        { continuationToken: from, maxPageSize: most ?? 1000 },
      ];
      const pages = byFolder
        ? container.listBlobsByHierarchy("/", asked).byPage(paging)
        : container.listBlobsFlat(asked).byPage(paging);
      for await (const { segment, continuationToken } of pages) {
        return {
          entries: segment.blobItems.map((blob) => ({ key: blob.name, bytes: blob.properties.contentLength ?? 0 })),
          folders: foldersIn(segment),
          next: continuationToken || undefined,
        };
      }
      return { entries: [], folders: [], next: undefined };
    },
    async read(key, offset, abortSignal) {
      const answer = await container
        .getBlobClient(key)
        .download(offset, undefined, { abortSignal, maxRetryRequests: 0 });
      if (!(answer.readableStreamBody instanceof Readable)) throw new Error("its answer has no body");
      return answer.readableStreamBody;
    },
    put: (key, body, writing, abortSignal) =>
      unlessTaken(container.getBlockBlobClient(key).upload(body, body.length, { ...marks(writing), abortSignal })),
    async begin(key, writing) {
      const blob = container.getBlockBlobClient(key);
      // Two writers of one key share its staged blocks, so each gives its own another name.
      const writer = randomBytes(12).toString("base64");
      const idOf = (number: number): string => writer + blockId(number);
      return {
        async add(number, body, abortSignal) {
          await blob.stageBlock(idOf(number), body, body.length, { abortSignal });
        },
        finish(count, abortSignal) {
          const ids = Array.from({ length: count }, (_, index) => idOf(index + 1));
          return unlessTaken(blob.commitBlockList(ids, { ...marks(writing), abortSignal }));
        },
      };
    },
    // Azure drops them itself after a week, and has no call for it.
    abandon: () => Promise.resolve(),
    async remove(key, abortSignal) {
      await container.getBlobClient(key).deleteIfExists({ abortSignal });
    },
  };
}
