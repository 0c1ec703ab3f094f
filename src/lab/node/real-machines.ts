import { randomBytes } from "node:crypto";
import { mkdir, readdir, rm, statfs } from "node:fs/promises";
import { cpus, freemem, totalmem } from "node:os";
import { join } from "node:path";
import { z } from "zod";
import { writeCertificate } from "../../control-plane/credentials.ts";
import type { ControlPlane } from "../../control-plane/servers.ts";
import { cacheFolder } from "../../control-plane/toolchain.ts";
import { writeFiles } from "../../image/files.ts";
import { hostArch } from "../../image/image.ts";
import type { Machine } from "../../providers/local/machine-api.ts";
import { type Cgroup, childOf, findHierarchies } from "../cgroups.ts";
import type { Faults } from "../faults.ts";
import { freeze, thaw } from "../freezer.ts";
import type { Home } from "../home.ts";
import { hostsFolder, readShelf } from "../images/shelf.ts";
import { log, persist } from "../keep-running.ts";
import { type Machines, NoRoom } from "../machines.ts";
import { addressOf, slots } from "../network.ts";
import { currentOf } from "../releases.ts";
import { readStored, writeStored } from "../stored.ts";
import { initPath, initScript, type Service } from "./boot-script.ts";
import { writeInto } from "./disk.ts";
import { nodeDisk, zonalDisks } from "./folders.ts";
import { memoryGuard } from "./memory.ts";
import { partitionRules } from "./partition.ts";
import { type PoweredNode, powerOn } from "./power.ts";
import { plantSeed, prepareSeed } from "./seed.ts";
import {
  containerdService,
  credentialPaths,
  kubeletSettings,
  kubernetesServices,
  systemSettings,
  upgradeScript,
  versionFile,
} from "./settings.ts";
import { installKubernetes, systemFiles } from "./system.ts";

export interface Site {
  readonly home: Home;
  /** The cluster's. */
  readonly cgroup: Cgroup;
  /** Nodes are prepared while it starts. */
  readonly plane: Promise<ControlPlane>;
  /** containerd's way out, if there is one. */
  readonly proxyUrl: string | undefined;
  /** Those that the control plane has run, oldest first. */
  readonly kubernetesVersions: readonly string[];
  /** Told each time that a machine has booted. The signal fires when it stops. */
  onBoot(machine: Machine, signal: AbortSignal): void;
}

interface Switched {
  readonly machine: Machine;
  readonly slot: number;
  readonly node: Promise<PoweredNode>;
  /** Fires when it is switched off on purpose. */
  readonly removed: AbortController;
}

/** Written once a node's disk is whole. */
const Placement = z.object({ slot: z.number() });

/** A machine's name has no underscore, so these cannot clash with one. */
const shared = { system: "_system", seed: "_seed" } as const;

export async function realMachines(site: Site): Promise<Machines> {
  const { home, cgroup, plane, proxyUrl, onBoot } = site;
  const kubernetesVersions = [...site.kubernetesVersions];
  let controlPlaneVersion = currentOf(kubernetesVersions);
  const folderOf = (name: string) => join(home.nodes, name);
  const diskOf = (name: string) => nodeDisk(home, name);
  const cgroupOf = (name: string) => childOf(cgroup, `node-${name}`);
  const placementOf = (name: string) => join(folderOf(name), "node.json");
  const hierarchies = await findHierarchies();
  const running = new Map<string, Switched>();
  const admitNode = memoryGuard(freemem, () => performance.now());
  const taken = new Map<string, number>();

  async function boot(name: string, disk: string, slot: number, services: readonly Service[]): Promise<PoweredNode> {
    const init = initScript({ hostname: name, slot, hierarchies, containerd: containerdService(proxyUrl), services });
    await writeInto(disk, { ...systemSettings(name, slot), [initPath]: init });
    const usr = join(folderOf(shared.system), "usr");
    return powerOn({ disk, slot, cgroup: cgroupOf(name), usr, registries: hostsFolder(home), zonal: zonalDisks(home) });
  }

  function freeSlot(): number {
    const used = new Set(taken.values());
    for (let slot: number = slots.first; slot <= slots.last; slot++) if (!used.has(slot)) return slot;
    throw new NoRoom(`the embedded cluster has its ${used.size} real nodes; for more, use amarre up --simulated`);
  }

  async function makeDisk(name: string): Promise<number> {
    const slot = freeSlot();
    admitNode();
    taken.set(name, slot);
    await rm(folderOf(name), { recursive: true, force: true });
    await plantSeed(folderOf(shared.seed), diskOf(name));
    await writeInto(diskOf(name), { "/etc/machine-id": `${randomBytes(16).toString("hex")}\n` });
    await writeStored(placementOf(name), { slot });
    return slot;
  }

  async function switchOn(machine: Machine, slot: number, removed: AbortController): Promise<void> {
    const { name } = machine;
    const disk = diskOf(name);
    const starting = (async () => {
      const { blocks, bsize } = await statfs(disk);
      const host = { cpu: cpus().length * 1000, memory: totalmem(), "ephemeral-storage": blocks * bsize };
      const version = machine.kubernetesVersion ?? controlPlaneVersion;
      await writeInto(disk, { ...kubeletSettings(machine, slot, host), [versionFile]: version });
      await writeCredentials(disk, name, slot, await plane);
      return boot(name, disk, slot, kubernetesServices(machine, slot));
    })();
    running.set(name, { machine, slot, node: starting, removed });
    const node = await starting;
    const stopped = new AbortController();
    onBoot(machine, stopped.signal);
    void node.stopped.then(async (cause) => {
      stopped.abort();
      if (removed.signal.aborted) return;
      log(`node ${name} ${cause}`);
      await persist(`restart node ${name}`, async () => {
        if (!removed.signal.aborted) await node.powerOff();
        if (!removed.signal.aborted) await switchOn(machine, slot, removed);
      });
    });
  }

  async function switchOff(name: string): Promise<void> {
    const { node, removed } = running.get(name) ?? {};
    removed?.abort();
    // A node that failed to boot has switched itself off.
    await node?.then(({ powerOff }) => powerOff(), log);
  }

  function powered(name: string): Promise<PoweredNode> {
    const switched = running.get(name);
    if (switched && !switched.removed.signal.aborted) return switched.node;
    throw new Error(`${name} has no power; switch it on with: amarre lab heal ${name}`);
  }

  const faults: Faults = {
    kill: switchOff,
    freeze: async (name) => powered(name).then(() => freeze(cgroupOf(name))),
    partition: async (name, from) => void (await (await powered(name)).exec("nft", [partitionRules(from)])),
    async heal(name) {
      const switched = running.get(name);
      if (switched?.removed.signal.aborted) return switchOn(switched.machine, switched.slot, new AbortController());
      await thaw(cgroupOf(name));
      await (await powered(name)).exec("nft", [partitionRules(undefined)]);
    },
  };

  await mkdir(zonalDisks(home), { recursive: true, mode: 0o700 });
  for (const name of await readdir(home.nodes)) {
    const placement = await readStored(placementOf(name), Placement);
    if (placement) taken.set(name, placement.slot);
  }
  await rm(folderOf(shared.system), { recursive: true, force: true });
  await writeFiles(await systemFiles(), folderOf(shared.system), cacheFolder());
  for (const version of kubernetesVersions) await installKubernetes(folderOf(shared.system), version);
  const images = (await readShelf(home)).map(({ image }) => image);
  await prepareSeed(folderOf(shared.seed), images, (disk) => boot("seed", disk, freeSlot(), []));

  return {
    host: {
      simulated: false,
      kubernetesVersions,
      largest: { arch: hostArch, millicpu: cpus().length * 1000, memoryBytes: totalmem() },
    },
    faults,
    async start(machine) {
      await switchOn(machine, taken.get(machine.name) ?? (await makeDisk(machine.name)), new AbortController());
    },
    async upgrade(version, upgradeControlPlane) {
      if (!kubernetesVersions.includes(version)) {
        await installKubernetes(folderOf(shared.system), version);
        kubernetesVersions.push(version);
      }
      await upgradeControlPlane();
      controlPlaneVersion = version;
      for (const { machine, node, removed } of running.values()) {
        if (machine.kubernetesVersion || removed.signal.aborted) continue;
        await (await node).exec("sh", ["-c", upgradeScript, version]);
      }
    },
    async remove(name) {
      await switchOff(name);
      running.delete(name);
      await rm(placementOf(name), { force: true });
      taken.delete(name);
      await rm(folderOf(name), { recursive: true, force: true });
    },
  };
}

async function writeCredentials(disk: string, name: string, slot: number, plane: ControlPlane): Promise<void> {
  const user = `system:node:${name}`;
  const at = (path: string) => join(disk, path);
  await writeInto(disk, { [credentialPaths.authority]: plane.authority.cert });
  await plane.writeKubeconfig(at(credentialPaths.kubelet), { user, groups: ["system:nodes"] });
  await plane.writeKubeconfig(at(credentialPaths.proxy), { user: "system:kube-proxy" });
  const serving = { commonName: user, usage: "server", hosts: [addressOf(slot)] } as const;
  await writeCertificate(at(credentialPaths.serving), plane.authority, serving);
}
