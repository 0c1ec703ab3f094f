import { readdirSync, readFileSync } from "node:fs";
import { z } from "zod";
import { codeOf } from "../kube/errors.ts";
import { waitFor } from "./wait.ts";

/** A PID alone is soon somebody else's. With the boot and the start time, it names one process for ever. */
export const ProcessIdentity = z.object({ pid: z.number().int().min(2), bootId: z.string(), startTicks: z.string() });
export type ProcessIdentity = z.infer<typeof ProcessIdentity>;

const bootId = (): string => readFileSync("/proc/sys/kernel/random/boot_id", "utf8").trim();

function statOf(pid: number): { parent: number; startTicks: string; dead: boolean } | undefined {
  try {
    const line = readFileSync(`/proc/${pid}/stat`, "utf8");
    // The fields from the third on. The second is a name that may hold spaces and brackets.
    const fields = line.slice(line.lastIndexOf(")") + 2).split(" ");
    const dead = fields[0] === "Z" && fields[17] === "1";
    return { parent: Number(fields[1]), startTicks: fields[19] ?? "", dead };
  } catch (error) {
    if (["ENOENT", "ESRCH", "EACCES", "EPERM"].includes(String(codeOf(error)))) return undefined;
    throw error;
  }
}

export function identify(pid: number): ProcessIdentity | undefined {
  const stat = statOf(pid);
  return stat && { pid, bootId: bootId(), startTicks: stat.startTicks };
}

export function isAlive(identity: ProcessIdentity | undefined): boolean {
  return identity !== undefined && entryOf(identity)?.dead === false;
}

function entryOf(identity: ProcessIdentity): ReturnType<typeof statOf> {
  const stat = statOf(identity.pid);
  return identity.bootId === bootId() && stat?.startTicks === identity.startTicks ? stat : undefined;
}

/** A process and all below it, if it is still alive. */
export function processTree(top: ProcessIdentity): ProcessIdentity[] {
  const pids = readdirSync("/proc").map(Number).filter(Boolean);
  const all = pids.map((pid) => ({ pid, parent: statOf(pid)?.parent }));
  const tree = isAlive(top) ? [top] : [];
  for (const { pid } of tree) tree.push(...all.flatMap((other) => (other.parent === pid && identify(other.pid)) || []));
  return tree;
}

/** Kills a process and all below it, and waits until they are gone. */
export async function killTree(top: ProcessIdentity): Promise<void> {
  const tree = processTree(top);
  for (const member of tree) if (isAlive(member)) kill(member.pid);
  await waitFor(`process ${top.pid} and its children to end`, () => !tree.some(isAlive));
  // `ps` lists them until init has collected them, which a container's init may never do.
  const patienceEndsMs = performance.now() + 3_000;
  await waitFor("init to collect them", () => !tree.some(entryOf) || performance.now() > patienceEndsMs);
}

export function kill(pid: number): void {
  try {
    process.kill(pid, "SIGKILL");
  } catch (error) {
    if (codeOf(error) !== "ESRCH") throw error;
  }
}
