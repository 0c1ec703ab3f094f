/** What a cluster leaves on this machine, looked for as an administrator would. */
import { existsSync } from "node:fs";
import { readdir, readFile, readlink, stat } from "node:fs/promises";
import { homedir } from "node:os";
import { join } from "node:path";
import { environmentFor, findProgram } from "../src/control-plane/toolchain.ts";
import { loopDevicesUnder } from "../src/lab/loop-devices.ts";
import { isAlive, processTree } from "../src/lab/process-identity.ts";
import { readState } from "../src/lab/state.ts";
import { type Lab, succeed } from "./lab.fixture.ts";

const read = (path: string): Promise<string> => readFile(path, "utf8").catch(() => "");

export type Traces = Record<"processes" | "cgroups" | "loopDevices" | "mounts" | "files", string[]>;
export const noTraces: Traces = { processes: [], cgroups: [], loopDevices: [], mounts: [], files: [] };

/**
 * Notes what belongs to a cluster now, and returns a function that lists what is left of it. A namespace lasts only as
 * long as a process or a mount holds it.
 */
export async function trace({ home }: Lab): Promise<() => Promise<Traces>> {
  const { supervisor, cgroups = [] } = (await readState(home)) ?? {};
  const family = supervisor ? processTree(supervisor) : [];
  const cgroupName = cgroups[0]?.split("/").at(-1);
  const loops = async () => (await succeed("losetup", ["--list", "--raw", "-O", "NAME,BACK-INO"])).split("\n");
  const devices = await loopDevicesUnder(home.root);
  const ownLoops = (await loops()).filter((line) => devices.includes(line.split(" ")[0] ?? ""));

  const belongs = async (pid: string): Promise<string[]> => {
    const [command, cgroup] = [await read(`/proc/${pid}/cmdline`), await read(`/proc/${pid}/cgroup`)];
    const folder = await readlink(`/proc/${pid}/cwd`).catch(() => "");
    const known = family.some((member) => member.pid === Number(pid) && isAlive(member));
    const found = known || `${command}${folder}`.includes(home.root) || (cgroupName && cgroup.includes(cgroupName));
    return found && command ? [command.replaceAll("\0", " ")] : [];
  };
  return async () => ({
    processes: (await Promise.all((await readdir("/proc")).filter(Number).map(belongs))).flat(),
    cgroups: cgroups.filter(existsSync),
    loopDevices: (await loops()).filter((line) => ownLoops.includes(line)),
    mounts: (await read("/proc/self/mountinfo"))
      .split("\n")
      .filter((line) => line.replaceAll("\\040", " ").includes(home.root)),
    files: await readdir(home.root),
  });
}

/** The kernel changes some by itself, and each link that comes and goes has its own. */
const restless =
  /^(kernel\/(ns_last_pid|tainted|perf_event_max_sample_rate)|fs\/binfmt_misc|net\/.*\/(tcp_fastopen_key|(conf|neigh)\/(?!all|default)))/;

/** Docker, a login or a VPN may change the host meanwhile, so only what could be a cluster's is compared. */
const ours = (text: string): string =>
  text
    .split("\n")
    .filter((line) => /amarre|kube|172\.30\.0\.|10\.(244|96)\.|bridge0|\bnode\d/i.test(line))
    .join("\n");

/** All that a cluster promises to leave alone. Settings may be added: the kernel loads modules on demand. */
export async function hostSettings(): Promise<Record<string, string>> {
  const settings: Record<string, string> = {};
  for (const name of await readdir("/proc/sys", { recursive: true })) {
    const file = await stat(join("/proc/sys", name));
    if (file.isFile() && file.mode & 0o200 && !restless.test(name))
      settings[name] = await read(join("/proc/sys", name));
  }
  const output = async (name: "nft" | "ip", ...args: string[]) => {
    const program = await findProgram(name);
    return ours(await succeed(program.path, args, { env: environmentFor([program]) }));
  };
  return {
    ...settings,
    firewall: await output("nft", "--stateless", "list", "ruleset"),
    routes: await output("ip", "route", "show", "table", "all"),
    links: await output("ip", "link"),
    mounts: ours(await read("/proc/self/mountinfo")),
    filesInDev: (await readdir("/dev", { withFileTypes: true }))
      .flatMap((file) => (file.isFile() ? file.name : []))
      .join(),
    kubeconfig: await read(join(homedir(), ".kube", "config")),
  };
}
