import { setTimeout as sleep } from "node:timers/promises";
import { it } from "vitest";
import { Pod } from "../../src/kube/generated/core.ts";
import { childrenOf } from "../../src/postgres/process-kubelet.fixture.ts";
import { seeded } from "../../src/postgres/protocol/schedule.fixture.ts";

import {
  base,
  bed,
  ledger,
  pid,
  postmasterOf,
  primary,
  recovers,
  start,
  underWrites,
  writesGoOn,
} from "./postgres.fixture.ts";

const faultCount = 50;
const seed = Number(process.env.SEED ?? 1);

type Undo = () => unknown;

/** Each gives what undoes it. */
const faults: Record<string, (name: string) => Promise<Undo | undefined>> = {
  async "power cut"(name) {
    base.kubelet.powerOff(base.at(name));
    return () => base.kubelet.powerOn(base.at(name));
  },
  async "frozen machine"(name) {
    base.kubelet.signal(base.at(name), "SIGSTOP");
    return () => base.kubelet.signal(base.at(name), "SIGCONT");
  },
  async "frozen agent"(name) {
    const { agent } = base.kubelet.pod(base.at(name));
    agent.kill("SIGSTOP");
    return () => agent.kill("SIGCONT");
  },
  async "killed PostgreSQL"(name) {
    const postmaster = postmasterOf(name);
    if (childrenOf(pid(name)).includes(postmaster)) process.kill(postmaster, "SIGKILL");
    return undefined;
  },
  async "deleted pod"(name) {
    await bed.client.delete(Pod, base.at(name));
    return undefined;
  },
  async switchover(name) {
    await base.promote(name, { timeoutMs: 2000 });
    return undefined;
  },
  async "operator outage"() {
    await bed.stopOperator();
    return () => bed.startOperator();
  },
};

underWrites(() => {
  it(`loses no acknowledged row in ${faultCount} faults that overlap in pairs`, { timeout: 20 * 60_000 }, async () => {
    await start({ instances: 3 });
    const random = seeded(seed);
    const pick = <T>(items: readonly T[]) => items[Math.floor(random() * items.length)];
    for (let injected = 0; injected < faultCount; ) {
      const undos: (Undo | undefined)[] = [];
      const unused = Object.entries(faults);
      for (const target of [await primary(), pick(["base-1", "base-2", "base-3"]) ?? ""]) {
        const [[kind, inject] = []] = unused.splice(Math.floor(random() * unused.length), 1);
        // A fault that finds its target already down does not count.
        await inject?.(target).then(
          (undo) => {
            undos.push(undo);
            console.info(`fault ${++injected}: ${kind} on ${target}`);
          },
          () => undefined,
        );
        // How long a fault lasts is part of the schedule.
        await sleep(random() * 5000);
      }
      for (const undo of undos) await undo?.();
      await writesGoOn();
      if (random() < 0.5) await base.healthy();
    }
    await recovers();
    console.info(`${ledger.acknowledged.length} acknowledged rows, ${(await base.record()).timeline} timelines`);
  });
});
