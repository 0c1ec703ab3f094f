import { mkdir, readdir, rm } from "node:fs/promises";
import { join } from "node:path";
import { Machine, type MachineRequest } from "../providers/local/machine-api.ts";
import { persist } from "./keep-running.ts";
import type { Machines } from "./machines.ts";
import { readStored, writeStored } from "./stored.ts";

/** The machines that were asked for. The list is on disk, so they come back after a restart. */
export interface Fleet {
  list(): Machine[];
  get(name: string): Machine | undefined;
  /** A second launch under one name returns the first one's machine. */
  launch(name: string, request: MachineRequest): Promise<Machine>;
  remove(name: string): Promise<void>;
  /** Gives notice, and removes the machine at that time unless it has gone by then. An earlier notice stands. */
  interrupt(name: string, cutOffAt: Date): Promise<void>;
  /** Runs `work` while nothing else is done to that machine. */
  inTurn<T>(name: string, work: () => Promise<T>): Promise<T>;
}

export function machineOf(name: string, request: MachineRequest): Machine {
  return { ...request, name, providerId: `amarre://${name}`, launchedAt: new Date().toISOString() };
}

/** Switches on every machine that `folder` lists. */
export async function openFleet(folder: string, machines: Machines): Promise<Fleet> {
  const known = new Map<string, Machine>();
  const fileOf = (name: string) => join(folder, `${name}.json`);
  await mkdir(folder, { recursive: true, mode: 0o700 });
  for (const file of (await readdir(folder)).filter((name) => name.endsWith(".json"))) {
    const machine = await readStored(join(folder, file), Machine);
    if (machine) known.set(machine.name, machine);
  }
  await Promise.all([...known.values()].map((machine) => machines.start(machine)));

  const busy = new Map<string, Promise<unknown>>();
  function inTurn<T>(name: string, work: () => Promise<T>): Promise<T> {
    const turn = (busy.get(name) ?? Promise.resolve()).then(work, work);
    busy.set(name, turn);
    return turn.finally(() => busy.get(name) === turn && busy.delete(name));
  }

  async function remove(name: string): Promise<void> {
    await machines.remove(name);
    await rm(fileOf(name), { force: true });
    known.delete(name);
  }

  async function launch(machine: Machine): Promise<Machine> {
    // Listed first, so that no machine runs unrecorded.
    await writeStored(fileOf(machine.name), machine);
    known.set(machine.name, machine);
    try {
      await machines.start(machine);
      return machine;
    } catch (error) {
      await remove(machine.name);
      throw error;
    }
  }

  function cutOffInTime({ name, cutOffAt }: Machine): void {
    if (!cutOffAt) return;
    const cutOff = () => inTurn(name, async () => known.get(name)?.cutOffAt === cutOffAt && remove(name));
    setTimeout(
      () => void cutOff().catch(() => persist(`remove ${name}`, cutOff)),
      Date.parse(cutOffAt) - Date.now(),
    ).unref();
  }

  async function interrupt(name: string, cutOffAt: Date): Promise<void> {
    const machine = known.get(name);
    if (!machine || Date.parse(machine.cutOffAt ?? "") <= cutOffAt.getTime()) return;
    const noticed = { ...machine, cutOffAt: cutOffAt.toISOString() };
    await writeStored(fileOf(name), noticed);
    known.set(name, noticed);
    cutOffInTime(noticed);
  }

  for (const machine of known.values()) cutOffInTime(machine);
  return {
    interrupt: (name, cutOffAt) => inTurn(name, () => interrupt(name, cutOffAt)),
    inTurn,
    list: () => [...known.values()],
    get: (name) => known.get(name),
    launch: (name, request) => inTurn(name, async () => known.get(name) ?? launch(machineOf(name, request))),
    remove: (name) => inTurn(name, () => remove(name)),
  };
}
