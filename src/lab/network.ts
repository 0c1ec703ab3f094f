/**
 * The supervisor's network namespace holds a bridge and routes between the nodes on it. It has no way out, so these
 * ranges cannot clash with the host's, or with another cluster's.
 */
import { readlink, writeFile } from "node:fs/promises";
import { run } from "../control-plane/run.ts";
import { environmentFor, findProgram } from "../control-plane/toolchain.ts";

export const gateway = "172.30.0.1";
export const nodePrefixLength = 24;
export const podRange = "10.244.0.0/16";
export const serviceRange = "10.96.0.0/16";
/** Of the servers on the gateway's address. */
export const ports = {
  api: 6443,
  machineApi: 7443,
  registry: 5000,
  egress: 3128,
  dnsReady: 8181,
  objectStore: 9000,
} as const;

/** A node's slot gives its address and its pods' range. */
export const slots = { first: 2, last: 254 } as const;
export const addressOf = (slot: number): string => `172.30.0.${slot}`;
export const podRangeOf = (slot: number): string => `10.244.${slot}.0/24`;
const linkOf = (slot: number): string => `node${slot}`;
/** Fixed, so that neighbours' caches stay right when a slot is used again. */
const macOf = (slot: number): string => `02:00:ac:1e:00:${slot.toString(16).padStart(2, "0")}`;

async function ip(command: string): Promise<void> {
  const program = await findProgram("ip");
  await run(program.path, command.split(" "), { env: { ...environmentFor([program]), LC_ALL: "C" } });
}

export async function createBridge(): Promise<void> {
  // Process 1 of the supervisor's PID namespace stays in the host's network.
  if ((await readlink("/proc/self/ns/net")) === (await readlink("/proc/1/ns/net")))
    throw new Error("the supervisor is in the host's network; start it with `amarre up`");
  await ip("link set lo up");
  await ip(`link add bridge0 address ${macOf(1)} type bridge`);
  await ip(`address add ${gateway}/${nodePrefixLength} dev bridge0`);
  await ip("link set bridge0 up");
  const settings = {
    ip_forward: 1,
    "conf/all/send_redirects": 0,
    "conf/bridge0/send_redirects": 0,
    // Every attempt to leave is refused at once, rather than left to time out.
    icmp_ratelimit: 0,
  };
  for (const [name, value] of Object.entries(settings)) await writeFile(`/proc/sys/net/ipv4/${name}`, `${value}`);
}

/** Gives the network namespace of process `pid` an `eth0` on the bridge. */
export async function plugIn(slot: number, pid: number): Promise<void> {
  await ip(`link add ${linkOf(slot)} type veth peer name eth0 address ${macOf(slot)} netns ${pid}`);
  await ip(`link set ${linkOf(slot)} master bridge0 up`);
  await ip(`route replace ${podRangeOf(slot)} via ${addressOf(slot)}`);
}

/** The kernel removes a dead node's link too, but only some time later. */
export async function unplug(slot: number): Promise<void> {
  await ip(`link delete ${linkOf(slot)}`).catch((error: unknown) => {
    if (!/Cannot find device|No such device/.test(String(error))) throw error;
  });
}
