import { clusterNames } from "../../src/kinds/cluster-names.ts";
import type { Client } from "../../src/kube/client.ts";
import type { Pod } from "../../src/kube/generated/core.ts";
import type { Stored } from "../../src/kube/kind.ts";
import { ordersIn, tlsIn } from "../../src/postgres/access/declaration.ts";
import { Bell } from "../../src/postgres/agent/bell.ts";
import { followSecret } from "../../src/postgres/agent/declared/follow-secret.ts";
import { Publisher } from "../../src/postgres/agent/publisher.ts";
import { Store } from "../../src/postgres/agent/store.ts";
import { type AgentEnvironment, readEnvironment } from "../../src/postgres/agent-environment.ts";
import { digestOf } from "../../src/postgres/controller/digest.ts";
import { nextStep } from "../../src/postgres/protocol/next-step.ts";
import type { Peer, Server, Step, Stream, View, Volume } from "../../src/postgres/protocol/view.ts";
import { eventually } from "../../src/testing/eventually.ts";

/** Nobody writes, so every instance is always here. */
const lsn = 0x2000000n;

/**
 * An agent without PostgreSQL. It decides by the real state machine, and reads and writes through the real agent's own
 * code. Only the server and the heartbeats are played, and only as far as a Cluster's first start needs.
 */
export class StandIn {
  readonly #env: AgentEnvironment;
  readonly #client: Client;
  readonly #publisher: Publisher;
  /** The stand-ins of its Cluster, itself included. */
  readonly #fellows: Set<StandIn>;
  readonly #bell = new Bell();
  #volume: Volume = { epoch: 0, data: "none" };
  #server: Server = { state: "stopped", crashed: false };

  constructor(client: Client, { metadata, spec, status }: Stored<Pod>, fellows: Set<StandIn>) {
    const declared = Object.fromEntries(spec?.containers[0]?.env?.map(({ name, value }) => [name, value]) ?? []);
    const pod = {
      POD_NAMESPACE: metadata.namespace,
      POD_NAME: metadata.name,
      POD_UID: metadata.uid,
      POD_IP: status?.podIP,
    };
    this.#env = readEnvironment({ ...declared, ...pod });
    this.#client = client;
    this.#publisher = new Publisher(client, this.#env);
    this.#fellows = fellows.add(this);
  }

  async run(signal: AbortSignal): Promise<void> {
    const store = await eventually("the record", () => Store.open(this.#client, this.#env, this.#bell.ring));
    void this.#answerDeclarations(store, signal);
    while (!signal.aborted) {
      const snapshot = store.current;
      const view = this.#view(store);
      const step = nextStep(view);
      if (step.do === "wait") {
        const state = this.#duty();
        const settings = snapshot.settings.tuning.digest;
        this.#publisher.report({
          version: 1,
          epoch: view.record.epoch,
          state,
          why: step.why,
          settings,
          needsRestart: false,
        });
        if (state === "serving") this.#publisher.route(view.record);
        await this.#bell.sleep(10_000);
      } else if (!("record" in step) || (await store.swap(snapshot, step.record).catch(() => false))) {
        this.#play(step, view);
        for (const fellow of this.#fellows) fellow.#bell.ring();
      }
    }
  }

  #answerDeclarations(store: Store, signal: AbortSignal): Promise<void> {
    const { pod, cluster, self } = this.#env;
    return followSecret(
      this.#client,
      { namespace: pod.namespace, name: clusterNames(cluster).agent },
      signal,
      (secret) => {
        const roles = store.current.record.primary === self ? ordersIn(secret).roles : [];
        const outcomes = Object.fromEntries(roles.map(({ digest }) => [digest, {}]));
        this.#publisher.reportAccess({ version: 1, tls: digestOf(tlsIn(secret)), outcomes });
      },
    );
  }

  #duty(): "serving" | "streaming" | "busy" {
    const server = this.#server;
    if (server.state === "primary" && server.admitsClients) return "serving";
    return server.state === "standby" && server.source ? "streaming" : "busy";
  }

  #view({ current: { record, settings } }: Store): View {
    const [peers, standbys] = [new Map<string, Peer>(), new Map<string, Stream>()];
    for (const fellow of [...this.#fellows].filter((one) => one !== this)) {
      const [id, duty] = [fellow.#env.self, fellow.#duty()];
      const follows = duty === "streaming";
      const source = duty === "serving" ? { slots: Object.keys(record.members), oldestWal: 0n } : undefined;
      const health = { fit: true, stopping: false, suspects: false, follows, replays: follows, source };
      peers.set(id, {
        silentMs: 0,
        last: { version: 1, id, epoch: record.epoch, revision: record.revision, ...health },
      });
      if (follows) standbys.set(id, { flushed: lsn, streaming: true, troubleMs: 0 });
    }
    const server = this.#server.state === "primary" ? { ...this.#server, standbys } : this.#server;
    const { self, address } = this.#env;
    return {
      self,
      address,
      record,
      phaseMs: 0,
      policy: settings.policy,
      volume: this.#volume,
      server,
      peers,
      restartDue: false,
    };
  }

  #play(step: Step, { record, server }: View): void {
    if (step.do === "record") return;
    if (step.do === "remember-epoch") this.#volume = { ...this.#volume, epoch: record.epoch };
    else if (step.do === "initdb" || step.do === "clone")
      this.#volume = { ...this.#volume, data: "whole", systemId: "1" };
    else if (step.do === "start-primary") {
      const fresh = { timeline: 1, startLsn: lsn, admitsClients: false, standbys: new Map() };
      this.#server = { state: "primary", writableEpoch: record.epoch, enabled: record.enabled, ...fresh };
    } else if (step.do === "start-standby") {
      const sealed = { position: { timeline: 1, lsn }, replayed: lsn, newestTimeline: 1 };
      this.#server = { state: "standby", idleMs: 0, sealed };
    } else if (step.do === "follow") this.#server = { state: "standby", idleMs: 0, source: step.source };
    else if (server.state === "primary" && step.do === "enable") this.#server = { ...server, enabled: step.quorum };
    else if (server.state === "primary" && step.do === "take-barrier") this.#server = { ...server, barrier: lsn };
    else if (server.state === "primary" && step.do === "admit-clients")
      this.#server = { ...server, admitsClients: true };
    else throw new Error(`the stand-in for ${this.#env.pod.name} cannot play the step ${step.do}`);
  }
}
