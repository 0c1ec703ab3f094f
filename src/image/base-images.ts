import { type Files, text } from "./files.ts";
import { type Image, imageOf } from "./image.ts";
import { buildLayer, type Layer } from "./layer.ts";
import { installed, type Program, shellSystem } from "./programs.ts";

export const systemPath = "/usr/local/bin:/usr/bin:/bin";

export interface Account {
  readonly name: string;
  /** Of the user, and of its group. */
  readonly id: number;
  readonly home: string;
}

const everywhere: readonly Account[] = [
  { name: "root", id: 0, home: "/root" },
  { name: "nonroot", id: 65532, home: "/tmp" },
  { name: "nobody", id: 65534, home: "/tmp" },
];

export function accountFiles(...more: readonly Account[]): Files {
  const accounts = [...everywhere, ...more];
  return {
    "/etc/passwd": text(...accounts.map(({ name, id, home }) => `${name}:x:${id}:${id}::${home}:/bin/sh`)),
    "/etc/group": text(...accounts.map(({ name, id }) => `${name}:x:${id}:`)),
    "/etc/nsswitch.conf": text("passwd: files", "group: files", "hosts: files dns"),
    "/root": { type: "directory", mode: 0o700 },
  };
}

/** The first layer of every image: a shell, the usual commands and an init. */
export async function buildBaseLayer(tools: { busybox: Program; tini: Program }, store: string): Promise<Layer> {
  const [system, init] = await Promise.all([shellSystem(tools.busybox), installed({ tini: tools.tini })]);
  return buildLayer({ ...system, ...init, ...accountFiles() }, store);
}

export function busyboxImage(base: Layer): Image {
  return imageOf([base], { Cmd: ["sh"], Env: [`PATH=${systemPath}`] });
}

/** Sleeps, reaps orphans, and exits 0 on SIGTERM or SIGINT. */
export function pauseImage(base: Layer): Image {
  const init = ["/usr/bin/tini", "-s", "-e", "143", "-e", "130", "--"];
  return imageOf([base], {
    Entrypoint: [...init, "/usr/bin/sleep", String(2 ** 31 - 1)],
    Env: [`PATH=${systemPath}`],
    User: "65535:65535",
  });
}
