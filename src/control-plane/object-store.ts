/** SeaweedFS as a small S3 store, for the embedded cluster and for tests. */
import { mkdir, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { type Child, type ChildOptions, startChild } from "./child.ts";
import { reservePort } from "./port.ts";
import { findProgram } from "./toolchain.ts";

/** They guard nothing: the store listens on loopback, or in a closed network. */
export const storeLogin = { bucket: "backups", accessKeyId: "amarre", secretAccessKey: "amarre-lab" } as const;

export interface RunningStore {
  /** Of its S3 interface, on 127.0.0.1. */
  readonly port: number;
  readonly child: Child;
}

const listeners = ["master.port", "volume.port", "filer.port", "s3.port"].flatMap((name) => [name, `${name}.grpc`]);

/** Resolves once its one bucket takes writes. */
export async function startObjectStore(
  folder: string,
  options: Pick<ChildOptions, "logFile" | "onExit">,
): Promise<RunningStore> {
  const host = "127.0.0.1";
  const reserved = await Promise.all(listeners.map(() => reservePort(host)));
  const portOf = (name: string): number => reserved[listeners.indexOf(name)]?.port ?? 0;
  const { bucket, accessKeyId: accessKey, secretAccessKey: secretKey } = storeLogin;
  const identities = [
    {
      name: accessKey,
      credentials: [{ accessKey, secretKey }],
      actions: ["Admin", "Read", "Write", "List", "Tagging"],
    },
  ];
  await mkdir(folder, { recursive: true, mode: 0o700 });
  await writeFile(join(folder, "s3.json"), JSON.stringify({ identities }));
  const args = [
    ...["server", "-s3", `-dir=${folder}`, `-ip=${host}`, `-s3.config=${join(folder, "s3.json")}`],
    ...["-master.telemetry=false", "-master.peers=none", "-master.volumeSizeLimitMB=1024", "-s3.port.iceberg=0"],
    ...["-volume.max=200", "-volume.preStopSeconds=0", "-volume.minFreeSpace=256MiB"],
    ...listeners.map((name) => `-${name}=${portOf(name)}`),
  ];
  const child = await startChild({
    ...options,
    name: "the object store",
    program: await findProgram("weed"),
    args,
    cwd: folder,
  });
  void child.exited.then(() => reserved.map((port) => port.release()));
  // To its file server, a bucket is a folder.
  const probe = `http://${host}:${portOf("filer.port")}/buckets/${bucket}/.ready`;
  await child.waitUntil("ready", async () => {
    const written = await fetch(probe, { method: "PUT", body: "ready", signal: AbortSignal.timeout(10_000) });
    return written.ok && (await fetch(`http://${host}:${portOf("s3.port")}/healthz`)).ok;
  });
  await fetch(probe, { method: "DELETE" });
  return { port: portOf("s3.port"), child };
}
