import { type Address, type Authority, counted, firstAuthority, revised, sameAddress } from "./authority.ts";
import { unconfirmedMs } from "./fence.ts";
import { nextMembership, staying } from "./membership.ts";
import type { Policy } from "./settings.ts";
import { type Entry, type Memory, type Process, SimulatedInstance } from "./simulated-instance.fixture.ts";
import { timing } from "./timing.ts";
import type { Step, View } from "./view.ts";

export type Decide = (view: View, instance: SimulatedInstance) => Step;

const api = "api";

/** The real state machine, among models of the API server, the network, PostgreSQL and its clients. */
export class SimulatedCluster {
  record: Authority;
  instances: SimulatedInstance[];
  wanted: number;
  /** Whether messages are delayed and steps put off. */
  stormy = false;
  operatorUp = true;
  /** The instances that a person wants fenced. The operator carries that into the record. */
  readonly fenced = new Set<string>();
  readonly acknowledged: { entry: Entry; lsn: bigint }[] = [];
  /** `a>b` while what a sends to b is lost. */
  readonly cuts = new Set<string>();
  readonly poweredOff = new Set<SimulatedInstance>();
  /** Their agents do nothing, fencing included, while their PostgreSQL goes on. */
  readonly frozen = new Set<SimulatedInstance>();
  readonly policy: Policy;
  readonly #random: () => number;
  readonly #decide: Decide;
  #lateWrites: Authority[] = [];

  constructor(size: number, policy: Policy, random: () => number, decide: Decide) {
    const first = new SimulatedInstance(1);
    this.instances = [first];
    this.record = firstAuthority(first.id, first.id, 1);
    this.wanted = size;
    this.policy = policy;
    this.#random = random;
    this.#decide = decide;
  }

  get primary(): SimulatedInstance | undefined {
    const { election, primary, epoch } = this.record;
    return this.instances.find(({ id, process }) => !election && id === primary && process?.writableEpoch === epoch);
  }

  /** The acknowledged commits that the serving primary lacks. */
  get lost(): number {
    const { primary } = this;
    if (!primary?.serves) return 0;
    return this.acknowledged.reduce((sum, { entry, lsn }) => sum + Number(primary.wal[Number(lsn) - 1] !== entry), 0);
  }

  get healthy(): boolean {
    const { primary, record, wanted, instances, policy } = this;
    const acks = policy.durability === "async" ? 0 : Math.min(policy.acks, wanted - 1);
    const whole =
      instances.length === wanted && record.quorum.voters.length === wanted - 1 && record.quorum.acks === acks;
    return whole && primary?.serves === true && instances.every((instance) => instance.holdsPrefixOf(primary));
  }

  tick(ms: number): void {
    for (const instance of this.instances) instance.now += ms;
    const offset = Math.floor(this.#random() * this.instances.length);
    for (const instance of [...this.instances.slice(offset), ...this.instances.slice(0, offset)]) {
      if (instance.process) this.#runPostgres(instance, instance.process);
      if (this.poweredOff.has(instance) || this.frozen.has(instance)) continue;
      if (instance.memory) this.#runAgent(instance, instance.memory);
      else if (this.#connects(instance.id, api) && this.#promptly()) instance.boot(this.record);
    }
    if (this.#lateWrites.length > 0 && this.#random() < 0.2) this.#swap(this.#lateWrites.shift());
    if (this.operatorUp) this.#runOperator();
  }

  askForSwitchover(successor: string): void {
    if (!this.record.election && successor !== this.record.primary) this.#swap(revised(this.record, { successor }));
  }

  #promptly(): boolean {
    return !this.stormy || this.#random() < 0.75;
  }

  #connects(from: string, to: string): boolean {
    return this.cuts.size === 0 || !(this.cuts.has(`${from}>${to}`) || this.cuts.has(`${to}>${from}`));
  }

  #reach(from: SimulatedInstance, address: Address | undefined): SimulatedInstance | undefined {
    const to = address && this.instances.find((instance) => sameAddress(instance.address, address));
    return to && this.#connects(from.id, to.id) ? to : undefined;
  }

  #swap(next: Authority | undefined): boolean {
    if (next?.revision !== this.record.revision + 1) return false;
    this.record = next;
    return true;
  }

  /** A write may time out, and then land much later or at once, unknown to the writer. */
  #write(instance: SimulatedInstance, next: Authority): boolean {
    if (!this.#connects(instance.id, api)) return false;
    if (this.stormy && this.#random() < 0.1) {
      if (this.#random() < 0.5) this.#lateWrites.push(next);
      else this.#swap(next);
      return false;
    }
    const won = this.#swap(next);
    this.#read(instance);
    return won;
  }

  #read(instance: SimulatedInstance): void {
    instance.learn(this.record);
    if (instance.memory) instance.memory.readAt = instance.now;
  }

  #runOperator(): void {
    const { record, primary } = this;
    this.instances = this.instances.filter(({ id }) => record.members[id]?.state !== "retired");
    const fenced = Object.keys(record.members).filter((id) => this.fenced.has(id));
    if (fenced.join() !== (record.fenced ?? []).join()) return void this.#swap(revised(record, { fenced }));
    const standings = this.instances.map(({ id, serial, process, now }) => {
      const healthy = id === primary?.id ? primary.serves : process?.streamedAt === now;
      return { id, name: id, serial, doomed: false, healthy };
    });
    const change = nextMembership(record, this.wanted, standings);
    if (change) this.#swap(change.record);
    else if (staying(record, standings).length < this.wanted)
      this.instances.push(new SimulatedInstance(record.lastSerial + 1));
  }

  #runPostgres(instance: SimulatedInstance, process: Process): void {
    if (!this.stormy || this.#random() < 0.4) {
      process.inForce = process.enabled;
      process.connectsTo = process.source?.address;
      if (process.barrier === "asked") process.barrier = BigInt(instance.wal.length);
    }
    if (!process.up && instance.volume.data === "whole") process.up = this.#promptly();
    if (process.writableEpoch === undefined) return void (this.#promptly() && this.#stream(instance, process));

    for (const stream of process.streams.values()) if (stream.wellAt < instance.now - 2000) stream.flushed = undefined;
    if (instance.serves && this.#random() < 0.7) {
      const entry = { timeline: instance.position.timeline };
      process.waiting.push({ entry, lsn: BigInt(instance.wal.push(entry)) });
    }
    const [voters, { acks }] = [counted(process.inForce), process.inForce];
    for (let commit = process.waiting[0]; commit; commit = process.waiting[0]) {
      const { lsn } = commit;
      if (voters.filter((voter) => (process.streams.get(voter)?.flushed ?? -1n) >= lsn).length < acks) break;
      this.acknowledged.push(commit);
      process.waiting.shift();
    }
  }

  #stream(standby: SimulatedInstance, process: Process): void {
    const source = this.#reach(standby, process.connectsTo);
    if (!source?.process?.up || source.process.writableEpoch === undefined) return;
    if (standby.holdsPrefixOf(source) && standby.newestTimeline <= source.newestTimeline) {
      for (const entry of source.wal.slice(standby.wal.length)) standby.wal.push(entry);
      standby.newestTimeline = source.newestTimeline;
      process.streamedAt = standby.now;
      if (standby.volume.data === "rewound") standby.volume = { ...standby.volume, data: "whole" };
    }
    // A primary believes the position that a standby reports, even one from another history.
    source.process.streams.set(standby.id, { flushed: BigInt(standby.wal.length), wellAt: source.now });
  }

  #runAgent(instance: SimulatedInstance, memory: Memory): void {
    if (this.#connects(instance.id, api) && this.#promptly()) this.#read(instance);
    this.#askPeers(instance, memory);
    this.#guard(instance, memory);
    for (let steps = 0; steps < 4 && instance.memory; steps++) {
      const { record } = memory;
      memory.decided ??= { step: this.#decide(instance.view(memory, this.policy), instance), record };
      const { decided } = memory;
      if (decided.step.do !== "wait" && !this.#promptly()) return;
      memory.decided = undefined;
      if (decided.step.do === "wait") return;
      this.#perform(instance, decided.step, decided.record);
    }
  }

  #askPeers(instance: SimulatedInstance, { record, links }: Memory): void {
    for (const id in record.members) {
      const address = record.members[id]?.address;
      if (id === instance.id || !address) continue;
      const link = links.get(id) ?? { silentSince: undefined, askedAt: -Infinity };
      links.set(id, link);
      link.silentSince ??= instance.now;
      const peer = this.#reach(instance, address);
      if (!peer?.memory || this.frozen.has(peer) || !this.#promptly()) continue;
      link.last = peer.heartbeat(peer.memory);
      link.askedAt = instance.now;
      if (link.last.fit) link.silentSince = undefined;
    }
  }

  #guard(instance: SimulatedInstance, { record, readAt, links }: Memory): void {
    const epoch = instance.process?.writableEpoch;
    if (epoch === undefined || (readAt === instance.now && record.epoch === epoch)) return;
    const ageMs = unconfirmedMs(record, instance.id, instance.now - readAt, (id) => {
      const link = links.get(id);
      return link?.last?.epoch === epoch ? instance.now - link.askedAt : Infinity;
    });
    if (record.epoch > epoch || ageMs >= timing.fenceMs) instance.halt({ state: "stopped", crashed: false });
  }

  #perform(instance: SimulatedInstance, step: Step, record: Authority): void {
    const { process, volume } = instance;
    if (step.do === "record") this.#write(instance, step.record);
    else if (step.do === "remember-epoch") instance.volume = { ...volume, epoch: record.epoch };
    else if (step.do === "initdb") {
      instance.wal = [{ timeline: 1 }];
      instance.volume = { ...volume, data: "whole", systemId: instance.id };
    } else if (step.do === "clone" || step.do === "rewind") this.#copy(instance, step.do, step.from);
    else if (step.do === "start-primary") {
      if (this.#write(instance, step.record)) instance.start(record.epoch, record.enabled);
    } else if (step.do === "start-standby") instance.start(undefined, undefined, step.source);
    else if (step.do === "stop") this.#stop(instance, step.mode);
    else if (step.do === "exit") {
      instance.die();
      instance.address = { ...instance.address, port: instance.address.port + 1 };
    } else if (!process) return;
    else if (step.do === "follow") Object.assign(process, { source: step.source, streamedAt: instance.now });
    else if (step.do === "detach") process.source = undefined;
    else if (step.do === "enable")
      Object.assign(process, { enabled: step.quorum, barrier: undefined }, step.admit && { admitsClients: true });
    else if (step.do === "take-barrier") process.barrier ??= "asked";
    else if (step.do === "admit-clients") process.admitsClients = true;
    else if (step.do === "promote") {
      instance.newestTimeline = step.timeline;
      if (this.stormy && this.#random() < 0.05) return void instance.halt({ state: "stopped", crashed: true });
      const startLsn = BigInt(instance.wal.push({ timeline: step.timeline }));
      Object.assign(process, { writableEpoch: record.epoch, startLsn, connectsTo: undefined, up: false });
    }
  }

  #stop(instance: SimulatedInstance, mode: "handover" | "fast" | "immediate"): void {
    const { process } = instance;
    if (mode === "immediate" || process?.writableEpoch === undefined || !process.up) {
      return void instance.halt({ state: "stopped", crashed: false });
    }
    instance.wal.push({ timeline: instance.position.timeline });
    for (const standby of this.instances) {
      const attached = standby.process && sameAddress(standby.process.connectsTo, instance.address);
      if (standby.process && attached && this.#promptly()) this.#stream(standby, standby.process);
    }
    instance.halt({ state: "stopped", crashed: false, shutdown: instance.position });
  }

  /** It assumes the worst: the old data is gone before the new arrives. */
  #copy(instance: SimulatedInstance, how: "clone" | "rewind", from: Address): void {
    instance.halt({ state: "stopped", crashed: false });
    instance.volume = { ...instance.volume, data: "broken" };
    const source = this.#reach(instance, from);
    if (!source?.process?.up || !this.#promptly()) return;
    instance.wal = [...source.wal];
    instance.newestTimeline = source.newestTimeline;
    instance.volume = {
      ...instance.volume,
      data: how === "clone" ? "whole" : "rewound",
      systemId: source.volume.systemId,
    };
  }
}
