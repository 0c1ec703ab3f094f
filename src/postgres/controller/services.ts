import type { Cluster } from "../../kinds/cluster.ts";
import { clusterLabels, clusterNames } from "../../kinds/cluster-names.ts";
import { instanceSelector } from "../../kinds/cluster-shape.ts";
import { Service, type ServiceSpec } from "../../kube/generated/core.ts";
import type { DraftOf, Stored } from "../../kube/kind.ts";
import { podLayout } from "../agent-environment.ts";
import { digestOf } from "./digest.ts";
import { type ClusterContext, ownedObjects } from "./kinds.ts";
import { metadataFor } from "./objects.ts";

/** On a Service with `updateStrategy: replace`, which is made anew when this changes. */
const templateAnnotation = "amarre.dev/template-digest";

const roles = {
  rw: { [clusterLabels.instanceRole]: "primary" },
  ro: { [clusterLabels.instanceRole]: "replica" },
  r: {},
} as const;

export function servicesOf(cluster: Cluster): DraftOf<typeof Service>[] {
  const names = clusterNames(cluster.metadata.name);
  const { disabledDefaultServices = [], additional = [] } = cluster.spec.managed?.services ?? {};
  const specOf = (type: keyof typeof roles, template: ServiceSpec = {}): ServiceSpec => ({
    ...template,
    selector: { ...instanceSelector(cluster.metadata.name), ...roles[type] },
    ports: portsOf(template),
  });
  const defaults = [
    ["rw", names.readWrite],
    ["ro", names.readOnly],
    ["r", names.read],
  ] as const;
  return [
    ...defaults
      .filter(([type]) => !disabledDefaultServices.some((disabled) => disabled === type))
      .map(([type, name]) => ({ metadata: metadataFor(cluster, name), spec: specOf(type) })),
    ...additional.map(({ selectorType, updateStrategy, serviceTemplate: { metadata, spec } }) => {
      const digest = updateStrategy === "replace" && { [templateAnnotation]: digestOf({ spec }) };
      return {
        metadata: metadataFor(cluster, metadata.name, metadata.labels, { ...metadata.annotations, ...digest }),
        spec: specOf(selectorType, spec),
      };
    }),
  ];
}

/** A port of the template that is named `postgres`, or has its number, stands for ours. */
function portsOf({ ports = [] }: ServiceSpec): ServiceSpec["ports"] {
  const ours = { name: "postgres", protocol: "TCP", port: podLayout.port, targetPort: podLayout.port } as const;
  const theirs = ports.find(({ name, port }) => name === ours.name || port === ours.port);
  return [{ ...ours, ...theirs }, ...ports.filter((port) => port !== theirs)];
}

export function keepServices(cluster: Stored<Cluster>, context: ClusterContext): Promise<unknown>[] {
  const [wanted, existing] = [servicesOf(cluster), ownedObjects(cluster, Service, context)];
  const stale = existing.filter(({ metadata }) => {
    const draft = wanted.find((one) => one.metadata.name === metadata.name);
    const [before, after] = [metadata, draft?.metadata].map((one) => one?.annotations?.[templateAnnotation]);
    return !draft || (before !== undefined && after !== undefined && before !== after);
  });
  // Each of these is made again by the look that its going brings.
  const going = existing.filter((service) => stale.includes(service) || service.metadata.deletionTimestamp);
  return [
    ...stale.filter(({ metadata }) => !metadata.deletionTimestamp).map((service) => context.remove(Service, service)),
    ...wanted
      .filter((draft) => !going.some(({ metadata }) => metadata.name === draft.metadata.name))
      .map((draft) => context.apply(Service, draft)),
  ];
}
