/** Switches one node on and off. Its disk is a folder, which it has as its root. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { createInterface } from "node:readline";
import { describeExit, lastLines, run } from "../../control-plane/run.ts";
import { findProgram } from "../../control-plane/toolchain.ts";
import { type Cgroup, createCgroup, inCgroup, moveToLeaf, removeCgroup } from "../cgroups.ts";
import { thaw } from "../freezer.ts";
import { releaseLoopDevices } from "../loop-devices.ts";
import { plugIn, unplug } from "../network.ts";
import { enterScript } from "./boot-script.ts";
import { thawVolumes } from "./frozen-volumes.ts";

export interface Hardware {
  readonly disk: string;
  readonly slot: number;
  readonly cgroup: Cgroup;
  /** The folders that all nodes share, read-only. */
  readonly usr: string;
  readonly registries: string;
  /** The folder of the zonal disks, which all nodes write to. */
  readonly zonal: string;
}

export interface PoweredNode {
  /** Resolves with the cause once the node has stopped, for whatever reason. */
  readonly stopped: Promise<string>;
  /** Runs one of the node's programs in the node. */
  exec(program: string, args: readonly string[]): Promise<string>;
  /** As a power cut: nothing is told, and the disk stays. */
  powerOff(): Promise<void>;
}

const namespaces = ["--net", "--mount", "--uts", "--ipc", "--cgroup", "--pid"];

/** Resolves once the node's containerd listens. */
export async function powerOn({ disk, slot, cgroup, usr, registries, zonal }: Hardware): Promise<PoweredNode> {
  const [unshare, nsenter] = [await findProgram("unshare"), await findProgram("nsenter")];
  await createCgroup(cgroup);
  const enter = ["/bin/sh", "-c", enterScript, "sh", disk, usr, registries, zonal];
  const { path, args } = inCgroup(cgroup, [unshare.path, ...namespaces, "--fork", "--kill-child", ...enter]);
  const child = spawn(path, args, { cwd: "/", env: {} });
  let said = "";
  child.stderr.setEncoding("utf8").on("data", (text: string) => {
    said = (said + text).slice(-4096);
  });
  child.stdin.on("error", () => child.kill("SIGKILL"));
  const stopped = once(child, "close").then(
    ([code, signal]) => `${describeExit(code, signal)}\n${lastLines(said)}`.trimEnd(),
    String,
  );
  const lines = createInterface(child.stdout)[Symbol.asyncIterator]();
  const nextLine = async () => {
    if ((await lines.next()).done) throw new Error(`the node in ${disk} did not boot: it ${await stopped}`);
  };

  async function powerOff(): Promise<void> {
    // First, or the kernel would tell each peer that its connection has closed.
    await unplug(slot);
    child.kill("SIGKILL");
    await thaw(cgroup);
    await thawVolumes(disk, zonal);
    await removeCgroup(cgroup);
    await releaseLoopDevices(disk);
  }

  try {
    await nextLine();
    await moveToLeaf(cgroup, "system");
    await plugIn(slot, Number(child.pid));
    child.stdin.end("\n");
    await nextLine();
  } catch (error) {
    await powerOff();
    throw error;
  }
  const into = ["--target", String(child.pid), "--mount", "--net", `--pid=/proc/${child.pid}/ns/pid_for_children`];
  return { stopped, powerOff, exec: (program, more) => run(nsenter.path, [...into, `/usr/bin/${program}`, ...more]) };
}
