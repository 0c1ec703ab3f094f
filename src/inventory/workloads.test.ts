import { describe, expect, it } from "vitest";
import { node, ownedBy, podSpec, readObjects, runningPod, stored, workload } from "./inventory.fixture.ts";
import { expandWorkloads } from "./workloads.ts";

const expand = (...objects: object[]) => expandWorkloads(readObjects(...objects));
const added = (...objects: object[]) => expand(...objects).podGroups.flatMap(({ names }) => names);
const cluster = (spec: object) => ({
  apiVersion: "postgresql.cnpg.io/v1",
  kind: "Cluster",
  metadata: { name: "pg" },
  spec,
});

describe("manifests", () => {
  it("number their pods from 0, with one unless they say otherwise", () => {
    const objects = [
      workload("Deployment", "a", { replicas: 2 }),
      workload("ReplicaSet", "b"),
      workload("Deployment", "c", { replicas: 0 }),
    ];
    expect(added(...objects)).toEqual(["a-0", "a-1", "b-0"]);
  });

  it("keep a StatefulSet's names when a Deployment has the same name", () => {
    const { podGroups } = expand(workload("Deployment", "web"), workload("StatefulSet", "web", { replicas: 2 }));
    expect(podGroups.map(({ owner, names }) => [owner, names])).toEqual([
      ["StatefulSet/default/web", ["web-0", "web-1"]],
      ["Deployment/default/web", ["web-2"]],
    ]);
  });

  it("start from an autoscaler's minimum when they leave the count to it", () => {
    const spec = { minReplicas: 3, scaleTargetRef: { kind: "Deployment", name: "web" } };
    const autoscaler = { apiVersion: "autoscaling/v2", kind: "HorizontalPodAutoscaler", metadata: { name: "h" }, spec };
    expect(added(workload("Deployment", "web"), autoscaler)).toHaveLength(3);
  });

  it.each([
    [1, 3],
    [4, 4],
    [9, 5],
    [0, 0],
  ])("with %i replicas and an autoscaler from 3 to 5 run %i pods", (replicas, count) => {
    const spec = { minReplicas: 3, maxReplicas: 5, scaleTargetRef: { kind: "Deployment", name: "web" } };
    const autoscaler = { apiVersion: "autoscaling/v2", kind: "HorizontalPodAutoscaler", metadata: { name: "h" }, spec };
    expect(added(workload("Deployment", "web", { replicas }), autoscaler)).toHaveLength(count);
  });

  it.each([
    [{}, {}, 1],
    [{ parallelism: 5, completions: 3 }, {}, 3],
    [{ parallelism: 5, completions: 20 }, { succeeded: 18 }, 2],
    [{ parallelism: 5, suspend: true }, {}, 0],
    [{ parallelism: 5 }, { conditions: [{ type: "Failed", status: "True" }] }, 0],
  ])("run a Job of %j with status %j as %i pods", (spec, status, count) => {
    expect(added({ ...workload("Job", "work", spec), status })).toHaveLength(count);
  });

  it("give each instance of a Cluster its requests and a claim", () => {
    const resources = { requests: { cpu: 2 } };
    const { podGroups } = expand(cluster({ instances: 2, resources, storage: { size: "5Gi", storageClass: "fast" } }));
    expect(podGroups.map(({ names }) => names)).toEqual([["pg-1"], ["pg-2"]]);
    expect(podGroups[0]?.template.spec?.containers[0]?.resources).toEqual({ requests: { cpu: 2, memory: "256Mi" } });
    expect(podGroups[0]?.claimTemplates?.[0]?.spec.storageClassName).toBe("fast");
  });

  it("give a Pooler its instances once, with or without its Deployment and pods", () => {
    const template = { spec: { containers: [], nodeSelector: { disk: "fast" } } };
    const pooler = { ...cluster({ cluster: { name: "db" }, instances: 2, template }), kind: "Pooler" };
    const [group] = expand(pooler).podGroups;
    expect(group?.names).toEqual(["pg-0", "pg-1"]);
    expect(group?.template.spec).toMatchObject({
      nodeSelector: { disk: "fast" },
      containers: [{ resources: { requests: { memory: "64Mi" } } }],
    });
    const deployment = {
      ...workload("Deployment", "pg", { replicas: 2 }),
      metadata: { name: "pg", ...ownedBy("Pooler", "pg") },
    };
    const pod = runningPod("pg-abc-x", "n1", ownedBy("ReplicaSet", "pg-abc"));
    expect(added(node("n1"), pooler, deployment, pod)).toHaveLength(1);
  });

  it("are refused past the limit of pods, before any is made", () => {
    expect(() => expand(workload("Deployment", "web", { replicas: 2_000_000_000 }))).toThrow(
      /^app.yaml:\d+: Deployment\/default\/web: spec.replicas: 2,000,000,000 takes the input past the limit of 250,000 pods/,
    );
    expect(() => expand(cluster({ instances: 2_000_000_000 }))).toThrow("spec.instances");
  });
});

describe("a dump", () => {
  const deployment = stored(workload("Deployment", "web", { replicas: 3 }));
  const replicaSet = stored(workload("ReplicaSet", "web-7f9", { replicas: 3 }), ownedBy("Deployment", "web"));
  const pods = ["x", "z"].map((id) =>
    runningPod(`web-7f9-${id}`, "n1", { ...ownedBy("ReplicaSet", "web-7f9"), labels: { "pod-template-hash": "7f9" } }),
  );

  it.each([
    ["both owners", [deployment, replicaSet], ["web-0"]],
    ["the Deployment alone", [deployment], ["web-0"]],
    ["the ReplicaSet alone", [replicaSet], ["web-7f9-0"]],
    ["no owner", [], []],
  ])("with %s counts each pod once", (_, owners, names) => {
    expect(added(node("n1"), ...owners, ...pods)).toEqual(names);
  });

  it("does not credit a Deployment with the pods of one whose name starts alike", () => {
    const other = runningPod("web-api-7f9-x", "n1", ownedBy("ReplicaSet", "web-api-7f9"));
    expect(added(node("n1"), deployment, other)).toHaveLength(3);
  });

  it("replaces pods that have failed or are going", () => {
    const going = stored(pods[0], { deletionTimestamp: "2026-01-01T00:00:00Z" });
    expect(added(node("n1"), deployment, going, { ...pods[1], status: { phase: "Failed" } })).toHaveLength(3);
  });

  it("adds the ordinal that a StatefulSet lacks", () => {
    const members = [0, 2].map((ordinal) => runningPod(`db-${ordinal}`, "n1", ownedBy("StatefulSet", "db")));
    expect(added(node("n1"), workload("StatefulSet", "db", { replicas: 3 }), ...members)).toEqual(["db-1"]);
  });

  it("plans the WAL claim that a Cluster's missing instance has yet to get", () => {
    const claim = { apiVersion: "v1", kind: "PersistentVolumeClaim", metadata: { name: "pg-1" }, spec: {} };
    const walStorage = { pvcTemplate: { storageClassName: "fast", resources: { requests: { storage: "2Gi" } } } };
    const inheritedMetadata = { labels: { team: "shop" } };
    const [first, second] = expand(cluster({ instances: 2, walStorage, inheritedMetadata }), claim).podGroups;
    expect(first?.claimTemplates).toMatchObject([{ spec: walStorage.pvcTemplate }]);
    expect(second?.claimTemplates?.map(({ name }) => name)).toEqual(["pgdata", "pg-wal"]);
    expect(second?.template.metadata?.labels?.team).toBe("shop");
  });

  it("sends a Cluster's missing instance back to its own claim", () => {
    const claim = { apiVersion: "v1", kind: "PersistentVolumeClaim", metadata: { name: "pg-2" }, spec: {} };
    const { podGroups } = expand(
      node("n1"),
      cluster({ instances: 2 }),
      runningPod("pg-1", "n1", ownedBy("Cluster", "pg")),
      claim,
    );
    expect(podGroups).toHaveLength(1);
    expect(podGroups[0]?.template.spec?.volumes?.[0]?.persistentVolumeClaim).toEqual({ claimName: "pg-2" });
  });

  it("of pods alone plans them afresh, and learns the DaemonSets from theirs", () => {
    const daemons = ["n1", "n2"].map((name) => runningPod(`logs-${name}`, name, ownedBy("DaemonSet", "logs")));
    const result = expand(...pods, ...daemons);
    expect(result.pods.map(({ spec }) => spec?.nodeName)).toEqual([undefined, undefined]);
    expect(result.daemonSets.map(({ metadata }) => metadata.name)).toEqual(["logs"]);
  });

  it("is scaled or rolled by a manifest laid over it", () => {
    const after = (replicas: number, spec: object) => {
      const result = expand(node("n1"), deployment, ...pods, workload("Deployment", "web", { replicas }, spec));
      return [result.pods.length, result.podGroups.flatMap(({ names }) => names).length];
    };
    expect(after(5, podSpec(0.5, "1024Mi"))).toEqual([2, 3]);
    expect(after(1, podSpec())).toEqual([1, 0]);
    expect(after(3, podSpec("2"))).toEqual([0, 3]);
  });
});
