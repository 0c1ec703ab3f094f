import { once } from "node:events";
import { Agent, createServer, get, type Server } from "node:https";
import { TLSSocket } from "node:tls";
import { isDeepStrictEqual } from "node:util";
import { clusterNames } from "../../kinds/cluster-names.ts";
import { messageOf } from "../../kube/errors.ts";
import type { Tls } from "../access/declaration.ts";
import { type AgentEnvironment, replicationUser } from "../agent-environment.ts";
import { type Address, type Authority, sameAddress } from "../protocol/authority.ts";
import { type Heartbeat, parseHeartbeat } from "../protocol/heartbeat.ts";
import { timing } from "../protocol/timing.ts";
import type { Peer } from "../protocol/view.ts";
import { encode, type InstanceId } from "../protocol/wire.ts";
import { Bell } from "./bell.ts";
import { warner } from "./log.ts";

const replyTimeoutMs = 2000;
const replyLimitBytes = 16_384;

interface Link {
  readonly name: string;
  readonly address: Address;
  readonly bell: Bell;
  /** When the first unanswered question was sent. */
  silentSince?: number | undefined;
  last?: { readonly heartbeat: Heartbeat; readonly askedAt: number };
}

/** Heartbeats between the agents of one Cluster. Both ends show a certificate from its CA. */
export class Peers {
  readonly #env: AgentEnvironment;
  readonly #links = new Map<InstanceId, Link>();
  readonly #server: Server;
  readonly #onNews: () => void;
  #agent: Agent;

  constructor(env: AgentEnvironment, credentials: Tls, answer: () => Heartbeat, onNews: () => void) {
    this.#env = env;
    this.#onNews = onNews;
    this.#agent = clientOf(credentials);
    const options = {
      ...serverContext(credentials),
      requestCert: true,
      rejectUnauthorized: true,
      handshakeTimeout: 5000,
    };
    this.#server = createServer(options, ({ socket, url, method }, response) => {
      const caller = socket instanceof TLSSocket ? socket.getPeerCertificate().subject?.CN : undefined;
      if (caller !== replicationUser) response.writeHead(403).end();
      else if (method !== "GET" || url !== "/v1/heartbeat") response.writeHead(404).end();
      else response.writeHead(200, { "content-type": "application/json" }).end(encode(answer()));
    });
  }

  async listen(): Promise<void> {
    await once(this.#server.listen(this.#env.address.peerPort, this.#env.listenHost), "listening");
  }

  renew(credentials: Tls): void {
    this.#server.setSecureContext(serverContext(credentials));
    // A question that is under way is let finish.
    const retired = this.#agent;
    setTimeout(() => retired.destroy(), replyTimeoutMs).unref();
    this.#agent = clientOf(credentials);
  }

  /** Keeps asking each other member that has an address. */
  track({ members }: Authority): void {
    for (const [id, link] of this.#links) {
      if (!sameAddress(members[id]?.address, link.address)) this.#links.delete(id);
    }
    for (const [id, { name, address }] of Object.entries(members)) {
      if (id === this.#env.self || !address || this.#links.has(id)) continue;
      const link = { name, address, bell: new Bell() };
      this.#links.set(id, link);
      void this.#keepAsking(id, link);
    }
  }

  askNow(): void {
    for (const { bell } of this.#links.values()) bell.ring();
  }

  view(): Map<InstanceId, Peer> {
    const now = performance.now();
    return new Map(
      [...this.#links].map(([id, { silentSince = now, last }]) => [
        id,
        { silentMs: now - silentSince, last: last?.heartbeat },
      ]),
    );
  }

  /** How old the peer's last word is that it has seen no epoch after this one. */
  confirmationAgeMs(id: InstanceId, epoch: number): number {
    const last = this.#links.get(id)?.last;
    return last?.heartbeat.epoch === epoch ? performance.now() - last.askedAt : Infinity;
  }

  async #keepAsking(id: InstanceId, link: Link): Promise<void> {
    const warn = warner();
    while (this.#links.get(id) === link) {
      const askedAt = performance.now();
      link.silentSince ??= askedAt;
      try {
        const heartbeat = await this.#ask(link.address);
        if (heartbeat.id !== id) throw new Error("another instance has its address");
        const changed = !isDeepStrictEqual(heartbeat, link.last?.heartbeat);
        link.last = { heartbeat, askedAt };
        if (heartbeat.fit) link.silentSince = undefined;
        if (changed) this.#onNews();
        warn(undefined);
      } catch (error) {
        warn(`${link.name} does not answer: ${messageOf(error)}`);
      }
      await link.bell.sleep(timing.heartbeatMs);
    }
  }

  #ask({ host, peerPort }: Address): Promise<Heartbeat> {
    const servername = clusterNames(this.#env.cluster).readWrite;
    return new Promise<string>((resolve, reject) => {
      const request = get(
        { host, port: peerPort, path: "/v1/heartbeat", servername, agent: this.#agent },
        (response) => {
          let body = "";
          response.on("data", (chunk: Buffer) => {
            body += chunk;
            if (body.length > replyLimitBytes) request.destroy(new Error("its reply is too long"));
          });
          response.on("end", () => resolve(body)).on("error", reject);
        },
      );
      const timer = setTimeout(() => request.destroy(new Error("timed out")), replyTimeoutMs);
      request.on("error", reject).on("close", () => clearTimeout(timer));
    }).then(parseHeartbeat);
  }
}

function serverContext({ clientCa, serverCert, serverKey }: Tls) {
  return { ca: clientCa, cert: serverCert, key: serverKey };
}

/** Only the CA is checked, since a certificate that the user brings need not name the Cluster's Services. */
function clientOf({ serverCa, clientCert, clientKey }: Tls): Agent {
  const checkServerIdentity = (): undefined => undefined;
  return new Agent({ keepAlive: true, ca: serverCa, cert: clientCert, key: clientKey, checkServerIdentity });
}
