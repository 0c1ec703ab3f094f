import { cloudOf, instanceTypesFor } from "../../catalog/instance-types.ts";
import { nodeLabels } from "../../kinds/node-labels.ts";
import { Client, ignoreNotFound } from "../../kube/client.ts";
import { cachedCredentials } from "../../kube/connection.ts";
import { isApiError } from "../../kube/errors.ts";
import { type Machine, type Provider, SoldOut } from "../provider.ts";
import * as api from "./machine-api.ts";

export interface MachineApiAccess {
  readonly url: string;
  readonly token: string;
  readonly ca: string;
}

const priceTag = "hourly-price";
/** Booting or wiping a node takes seconds, but many may be waiting their turn. */
const timeoutMs = 100_000;

/** Machines of the embedded cluster, under the type names and prices of the cloud that a node class stands for. */
export function localProvider({ url, token, ca }: MachineApiAccess): Provider {
  const client = new Client({
    server: url,
    ca,
    namespace: "",
    credentials: cachedCredentials(async () => ({ token })),
  });
  const pathOf = (claim: string): string => `/v1/machines/${encodeURIComponent(claim)}`;
  let host: api.Host | undefined;

  return {
    serves: (reference) => cloudOf(reference) !== undefined,
    remarks: ({ kind }) =>
      kind === "LocalNodeClass"
        ? "Nodes are machines of the embedded cluster, with EC2's type names and prices."
        : "Nodes are machines of the embedded cluster, with this cloud's type names and prices. Settings that size a node apply; those for images, networks, identity, user data and tags have no effect.",
    async instanceTypes({ reference, ...choice }, signal) {
      host ??= api.Host.parse(await client.request({ path: "/v1/host", signal }));
      const { largest } = host;
      const types = instanceTypesFor(reference, choice);
      if (!largest) return types;
      // A real node is the host made smaller: it has no more cores, memory or kinds of device than the host.
      return types.filter(
        ({ labels, capacity: { cpu = 0, memory = 0, ...others } }) =>
          labels[nodeLabels.arch] === largest.arch &&
          cpu <= largest.millicpu &&
          memory <= largest.memoryBytes &&
          !Object.entries(others).some(([resource, amount]) => amount > 0 && /gpu|neuron|gaudi/.test(resource)),
      );
    },
    async launch(claim, purchases, signal) {
      let refusal = "nothing is on offer";
      let refusedBytes = Number.POSITIVE_INFINITY;
      for (const { type, hourlyPrice, labels, taints } of purchases) {
        const { capacity, allocatable } = type;
        // The host refuses for lack of room, so only a smaller machine is worth another try.
        if ((capacity.memory ?? 0) >= refusedBytes) continue;
        const body = { labels, taints, capacity, allocatable, tags: { [priceTag]: String(hourlyPrice) } };
        try {
          return machineOf(await client.request({ method: "PUT", path: pathOf(claim), body, signal, timeoutMs }));
        } catch (error) {
          if (!isApiError(error, 507)) throw error;
          [refusal, refusedBytes] = [error.message, capacity.memory ?? 0];
        }
      }
      throw new SoldOut(refusal);
    },
    find: (claim, signal) => client.request({ path: pathOf(claim), signal }).then(machineOf, ignoreNotFound),
    async terminate(claim, signal) {
      await client.request({ method: "DELETE", path: pathOf(claim), signal, timeoutMs });
    },
  };
}

function machineOf(reply: unknown): Machine {
  const { providerId, labels, capacity, allocatable, tags } = api.Machine.parse(reply);
  const hourlyPrice = Number(tags[priceTag] ?? 0);
  return { providerId, hourlyPrice, labels, capacity, allocatable };
}
