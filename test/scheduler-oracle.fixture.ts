import { expect } from "vitest";
import {
  LimitRange,
  Namespace,
  Node,
  PersistentVolume,
  PersistentVolumeClaim,
  Pod,
  ServiceAccount,
} from "../src/kube/generated/core.ts";
import { RuntimeClass } from "../src/kube/generated/node.ts";
import { PriorityClass } from "../src/kube/generated/scheduling.ts";
import { CSINode, StorageClass } from "../src/kube/generated/storage.ts";
import { boundVolume, planOf, zone } from "../src/planner/cluster.fixture.ts";
import {
  applied,
  arrivalsOf,
  type Cluster,
  csiNodeOf,
  diskDriver,
  keyOfPod,
  randomCluster,
  randomTypes,
} from "../src/planner/random-cluster.fixture.ts";
import { startTestPlane, type TestPlane } from "../src/testing/control-plane.ts";
import { eventually } from "../src/testing/eventually.ts";

const turn = { name: "example.com/turn" };

/**
 * The real scheduler as a judge of plans. It tries a pod's nominated node first and takes it if every filter passes,
 * so a pod that lands anywhere else, or nowhere, was refused there. No controller runs: nothing moves but what we move.
 */
export class Oracle {
  readonly #plane: TestPlane;

  constructor(plane: TestPlane) {
    this.#plane = plane;
  }

  static async start(): Promise<Oracle> {
    const plane = await startTestPlane({ controllers: false, scheduler: true });
    const { storageClasses, priorityClasses, runtimeClasses } = randomCluster(0);
    for (const object of storageClasses) await plane.client.create(StorageClass, object);
    for (const object of priorityClasses) await plane.client.create(PriorityClass, object);
    for (const object of runtimeClasses) await plane.client.create(RuntimeClass, object);
    return new Oracle(plane);
  }

  stop(): Promise<void> {
    return this.#plane.stop();
  }

  /** Plans a random cluster, launches its nodes, and lets the scheduler see each pod in turn. */
  async judge(seed: number): Promise<{ accepted: number; rejected: number }> {
    const cluster = randomCluster(seed);
    const plan = planOf(cluster, randomTypes, { mode: "provision" });
    const { nodes } = applied(cluster, plan);
    const podNamed = (key: string) => cluster.pods.filter((pod) => keyOfPod(pod) === key);
    const arrivals = arrivalsOf(plan);
    try {
      await this.#build(cluster, nodes);
      for (const { pod: key, node } of arrivals) {
        for (const pod of podNamed(key)) expect(await this.#offer(pod, node), `seed ${seed}: ${key}`).toBe(node);
      }
      for (const { pod: key, reason } of plan.unschedulable) {
        for (const pod of podNamed(key))
          expect(await this.#offer(pod), `seed ${seed}: ${key}: ${reason}`).toMatch(/^refused/);
      }
    } finally {
      await this.#clear(cluster, nodes);
    }
    return { accepted: arrivals.length, rejected: plan.unschedulable.length };
  }

  async #build(cluster: Cluster, nodes: readonly Node[]): Promise<void> {
    const { client } = this.#plane;
    for (const { metadata } of cluster.namespaces) {
      await client.create(Namespace, { metadata });
      await client.create(ServiceAccount, { metadata: { name: "default", namespace: metadata.name } });
    }
    for (const object of cluster.limitRanges) await client.create(LimitRange, object);
    await Promise.all(cluster.persistentVolumes.map((object) => client.create(PersistentVolume, object)));
    await Promise.all(cluster.persistentVolumeClaims.map((object) => client.create(PersistentVolumeClaim, object)));
    await Promise.all(nodes.map((node) => this.#addNode(node, cluster)));
    await this.#caughtUp(cluster, nodes.length);
  }

  async #addNode(node: Node, { daemonSets }: Cluster): Promise<void> {
    const { client } = this.#plane;
    const { name, labels = {} } = node.metadata;
    await client.create(CSINode, csiNodeOf(node));
    await client.create(Node, node);
    // Admission taints each new node as not ready. The cordon's taint is the node controller's work.
    const cordon = node.spec?.unschedulable ? [{ key: "node.kubernetes.io/unschedulable", effect: "NoSchedule" }] : [];
    await client.patch(Node, { name }, { spec: { taints: [...(node.spec?.taints ?? []), ...cordon] } });
    for (const { metadata, spec } of daemonSets) {
      const template = spec?.template.spec;
      if (!template || Object.entries(template.nodeSelector ?? {}).some(([key, value]) => labels[key] !== value))
        continue;
      const own = { ...spec.template.metadata, name: `agent-${name}`, namespace: metadata.namespace };
      await client.create(Pod, { metadata: own, spec: { ...template, nodeName: name } });
    }
  }

  /** The scheduler's caches fill in their own time. It has seen every node once it binds a pod to a later one. */
  async #caughtUp({ namespaces }: Cluster, count: number): Promise<void> {
    const { client } = this.#plane;
    const [name, namespace] = [`last-${namespaces[0]?.metadata.name}`, namespaces[0]?.metadata.name];
    const probe = (own: string, nodeSelector: Record<string, string>): Pod => ({
      apiVersion: "v1",
      kind: "Pod",
      metadata: { name: own, namespace },
      spec: { containers: [{ name: "main", image: "app" }], nodeSelector, tolerations: [{ operator: "Exists" }] },
    });
    await client.create(Node, { metadata: { name, labels: { last: name } }, status: { allocatable: { pods: "1" } } });
    await client.create(Pod, probe(name, { last: name }));
    await eventually(
      "the scheduler to see the nodes",
      async () => (await client.get(Pod, { name, namespace }))?.spec?.nodeName,
    );
    await client.delete(Pod, { name, namespace }, { gracePeriodSeconds: 0 });
    await client.delete(Node, { name });
    let tries = 0;
    await eventually("the scheduler to forget the last node", async () => {
      const answer = await this.#offer(probe(`count-${tries++}`, { last: "none" }));
      return answer.includes(count === 0 ? "no nodes" : `0/${count} nodes`);
    });
  }

  /** The node that the scheduler chose, or its refusal. */
  async #offer(pod: Pod, nominatedNodeName?: string): Promise<string> {
    const { client } = this.#plane;
    const key = { name: pod.metadata.name, namespace: pod.metadata.namespace };
    const gates = pod.spec?.schedulingGates ?? [];
    const waits = nominatedNodeName ? [turn] : [];
    await client.create(Pod, { ...pod, spec: pod.spec && { ...pod.spec, schedulingGates: [...gates, ...waits] } });
    if (nominatedNodeName) {
      await client.patch(Pod, key, { status: { nominatedNodeName } }, { subresource: "status" });
      await client.patch(Pod, key, { spec: { schedulingGates: gates } });
    }
    const answer = await eventually(`the scheduler to judge ${key.name}`, async () => {
      const { spec, status } = (await client.get(Pod, key)) ?? {};
      const scheduled = status?.conditions?.find(({ type }) => type === "PodScheduled");
      if (spec?.nodeName) return spec.nodeName;
      if (scheduled?.reason === "Unschedulable" || gates.length > 0) return `refused: ${scheduled?.message}`;
      await this.#provision(pod);
      return undefined;
    });
    if (answer.startsWith("refused")) await client.delete(Pod, key, { gracePeriodSeconds: 0 });
    return answer;
  }

  /** Stands in for a CSI provisioner, which the scheduler waits for once it has chosen a node. */
  async #provision({ metadata: { namespace }, spec }: Pod): Promise<void> {
    const { client } = this.#plane;
    const name = spec?.volumes?.[0]?.persistentVolumeClaim?.claimName;
    const claim = name ? await client.get(PersistentVolumeClaim, { name, namespace }) : undefined;
    const selected = claim?.metadata.annotations?.["volume.kubernetes.io/selected-node"];
    if (!name || !selected || claim?.spec?.volumeName) return;
    const where = (await client.get(Node, { name: selected }))?.metadata.labels?.[zone] ?? "";
    const { persistentVolumes, persistentVolumeClaims } = boundVolume(name, diskDriver, zone, where, namespace);
    for (const volume of persistentVolumes) await client.create(PersistentVolume, volume);
    for (const { metadata, spec } of persistentVolumeClaims) {
      await client.patch(
        PersistentVolumeClaim,
        { name, namespace },
        { metadata, spec: { volumeName: spec?.volumeName } },
      );
    }
  }

  async #clear({ pods, daemonSets }: Cluster, nodes: readonly Node[]): Promise<void> {
    const { client } = this.#plane;
    const agents = daemonSets.flatMap(({ metadata: { namespace } }) =>
      nodes.map(({ metadata }) => ({ name: `agent-${metadata.name}`, namespace })),
    );
    await Promise.all(
      [...pods.map(({ metadata }) => metadata), ...agents].map((key) =>
        client.delete(Pod, key, { gracePeriodSeconds: 0 }),
      ),
    );
    await Promise.all(
      nodes.flatMap(({ metadata }) => [client.delete(Node, metadata), client.delete(CSINode, metadata)]),
    );
  }
}
