import { setTimeout as sleep } from "node:timers/promises";
import type { Client } from "../../kube/client.ts";
import { isApiError, messageOf } from "../../kube/errors.ts";
import { Pod } from "../../kube/generated/core.ts";
import { type AccessReport, accessReportAnnotation } from "../access/declaration.ts";
import type { AgentEnvironment } from "../agent-environment.ts";
import { type DataReport, dataReportAnnotation } from "../backup/contract.ts";
import type { Authority } from "../protocol/authority.ts";
import { type Report, reportAnnotation } from "../protocol/report.ts";
import { encode } from "../protocol/wire.ts";
import { labelOf, rolePatch } from "../routing.ts";
import { warner } from "./log.ts";

const timeoutMs = 3000;
/**
 * A new primary joins `X-rw` this long before the old one leaves it. If two changes come at once, the EndpointSlice
 * controller may publish only the leaving, find its cache stale, and back off for a second.
 */
const leadMs = 300;

/** What an agent writes on pods. It writes in the background and only on a change, so it holds nothing up. */
export class Publisher {
  readonly #client: Client;
  readonly #env: AgentEnvironment;
  readonly #reports = latestOnly("report its state", 300);
  readonly #accessReports = latestOnly("report on its certificates, roles and databases", 300);
  readonly #dataReports = latestOnly("report on its backups and disks", 100);
  #data: DataReport = { version: 1 };
  readonly #routes = latestOnly("label the pods for their Services", 0);

  constructor(client: Client, env: AgentEnvironment) {
    this.#client = client;
    this.#env = env;
  }

  report(report: Report): void {
    const text = encode(report);
    this.#reports(text, () => this.#annotate(reportAnnotation, text));
  }

  reportAccess(report: AccessReport): void {
    const text = encode(report);
    this.#accessReports(text, () => this.#annotate(accessReportAnnotation, text));
  }

  /** Each field that is given replaces that field of its data report. */
  note(changes: Partial<DataReport>): void {
    this.#data = { ...this.#data, ...changes };
    const text = encode(this.#data);
    this.#dataReports(text, () => this.#annotate(dataReportAnnotation, text));
  }

  /** The primary moves the Services itself, so that they follow it while the operator is down. */
  route(record: Authority): void {
    const members = Object.entries(record.members);
    const roles = `${record.epoch} ${members.map(([id, { address }]) => `${labelOf(record, id)} ${address?.host}`)}`;
    const { self, pod } = this.#env;
    this.#routes(roles, async () => {
      if (await this.#label(record, self, pod.name)) await sleep(leadMs);
      await Promise.all(members.filter(([id]) => id !== self).map(([id, { name }]) => this.#label(record, id, name)));
    });
  }

  #annotate(annotation: string, text: string): Promise<unknown> {
    const { pod } = this.#env;
    // The UID keeps the agent of a deleted pod from speaking for its replacement.
    const patch = { metadata: { uid: pod.uid, annotations: { [annotation]: text } } };
    return this.#client.patch(Pod, pod, patch, { timeoutMs });
  }

  /** Whether the label had to change. */
  async #label(record: Authority, id: string, name: string): Promise<boolean> {
    const key = { namespace: this.#env.pod.namespace, name };
    try {
      const pod = await this.#client.get(Pod, key, { timeoutMs });
      const patch = pod && rolePatch(pod, record, id);
      if (patch) await this.#client.patch(Pod, key, patch, { timeoutMs });
      return patch !== undefined;
    } catch (error) {
      // The agents' rights name only the pods that exist.
      if (isApiError(error, 403, 404) && id !== this.#env.self) return false;
      if (!isApiError(error, 409)) throw error;
      return this.#label(record, id, name);
    }
  }
}

/** Runs one write at a time until the newest has succeeded. A write with the key of the last is dropped. */
function latestOnly(what: string, pauseMs: number): (key: string, write: () => Promise<unknown>) => void {
  const warn = warner();
  let newest: { readonly key: string; readonly write: () => Promise<unknown> } | undefined;
  let busy = false;
  async function drain(): Promise<void> {
    busy = true;
    for (let done: typeof newest; done !== newest; ) {
      const attempt = newest;
      try {
        await attempt?.write();
        done = attempt;
        warn(undefined);
        await sleep(pauseMs);
      } catch (error) {
        warn(`cannot ${what}: ${messageOf(error)}`);
        await sleep(1000);
      }
    }
    busy = false;
  }
  return (key, write) => {
    if (key === newest?.key) return;
    newest = { key, write };
    if (!busy) void drain();
  };
}
