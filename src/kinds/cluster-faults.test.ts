import { describe, expect, it } from "vitest";
import type { DraftOf } from "../kube/kind.ts";
import { Cluster } from "./cluster.ts";
import { changeFaults, clusterFaults, clusterWarnings } from "./cluster-faults.ts";
import { postgresImageOf } from "./cluster-version.ts";

type Spec = Partial<DraftOf<typeof Cluster>["spec"]>;

function cluster(spec: Spec, status?: Cluster["status"], undeclared = {}) {
  const parsed = Cluster.definition.spec.parse({ storage: { size: "1Gi" }, ...spec }) as Cluster["spec"];
  return { metadata: { name: "base" }, spec: { ...parsed, ...undeclared }, status };
}

const on17 = { instances: 1, systemID: "1", image: "pg:17.2", pgDataImageInfo: { image: "pg:17.2", majorVersion: 17 } };
const catalog = (major: number) => ({ imageCatalogRef: { kind: "ImageCatalog" as const, name: "images", major } });
const service = (name: string, spec = {}) => ({
  managed: {
    services: { additional: [{ selectorType: "rw" as const, serviceTemplate: { metadata: { name }, spec } }] },
  },
});
const copy = { bootstrap: { pg_basebackup: { source: "old" } } };
const old = { name: "old", connectionParameters: { host: "old" } };

describe("a new Cluster", () => {
  it("has each undeclared field named, at any depth, unless it asks for nothing", () => {
    const undeclared = {
      podSelectorRefs: [{ name: "web" }],
      plugins: [],
      replica: null,
      constructor: 1,
      externalClusters: [old, { name: "b", pgBackRest: {} }],
      affinity: { tolerations: [{ forKubernetes: "to judge" }], nodeSelecter: {} },
    };
    expect(clusterFaults(cluster({}, undefined, undeclared)).sort()).toEqual([
      "spec.affinity.nodeSelecter is not supported",
      "spec.constructor is not supported",
      "spec.externalClusters[1].pgBackRest is not supported",
      "spec.podSelectorRefs is not supported: use addresses in pg_hba, and a NetworkPolicy to select pods",
    ]);
  });

  it.each<[Spec, RegExp]>([
    [{ imageName: "registry:5000/pg" }, /^spec.imageName: the tag must begin/],
    [{ imageName: "pg@sha256:18ab" }, /^spec.imageName: the tag must begin/],
    [{ imageName: "pg:15.3" }, /PostgreSQL 15 is not supported/],
    [{ imageName: "pg:18", ...catalog(18) }, /exclude each other/],
    [{ storage: { storageClass: "fast" } }, /^spec.storage.size is required/],
    [{ walStorage: { size: "1" } }, /^spec.walStorage.size .* at least 64Mi/],
    [{ postgresql: { parameters: { FSYNC: "off" } } }, /FSYNC is set by the operator/],
    [{ postgresql: { parameters: { "a\nb": "1" } } }, /"a\\nb" is not the name of a parameter/],
    [
      { postgresql: { parameters: { shared_buffers: "1GB" } }, resources: { limits: { memory: "1Gi" } } },
      /memory limit/,
    ],
    [{ postgresql: { enableAlterSystem: true } }, /enableAlterSystem cannot be true/],
    [{ instances: 3, minSyncReplicas: 2, maxSyncReplicas: 1 }, /must not exceed maxSyncReplicas/],
    [{ resources: { requests: { cpu: 1 }, limits: { cpu: "900m" } } }, /requests.cpu must not exceed/],
    [{ env: [{ name: "TZ" }, { name: "PGDATA" }] }, /^spec.env\[1\]: the variable PGDATA is reserved/],
    [{ podSecurityContext: { runAsUser: 0 } }, /does not run as root/],
    [{ probes: { readiness: { maximumLag: "1Mi" } } }, /needs type: streaming/],
    [{ inheritedMetadata: { labels: { "cnpg.io/instanceRole": "primary" } } }, /instanceRole is set by the operator/],
    [service("base-ro"), /name of another/],
    [service("outside", { selector: { a: "b" } }), /selector cannot be set/],
    [copy, /has no entry old/],
    [{ bootstrap: { ...copy.bootstrap, initdb: {} }, externalClusters: [old] }, /exclude each other/],
    [{ externalClusters: [old, old] }, /listed twice/],
    [{ externalClusters: [{ name: "a", connectionParameters: { password: "x" } }] }, /name a Secret/],
    [{ bootstrap: { initdb: { icuLocale: "fr" } } }, /icuLocale needs localeProvider: icu/],
    [{ imageName: "pg:16", bootstrap: { initdb: { localeProvider: "builtin" } } }, /needs PostgreSQL 17/],
    [{ bootstrap: { initdb: { walSegmentSize: 24 } } }, /power of two/],
    [{ bootstrap: { initdb: { options: ["-k", "--pgdata=/tmp"] } } }, /options\[1\]: --pgdata is the operator's/],
    [{ bootstrap: { initdb: { options: ["--set=work_mem=8MB"] } } }, /options\[0\]: use postgresql.parameters/],
    [{ bootstrap: { initdb: { postInitSQL: ["-".repeat(300_000)] } } }, /over 256 KiB/],
  ])("gets one error for fault %#", (spec, message) => {
    expect(clusterFaults(cluster(spec))).toEqual([expect.stringMatching(message)]);
  });

  it("needs a name that makes a Service's", () => {
    expect(clusterFaults({ ...cluster({}), metadata: { name: "1.st" } })).toEqual([expect.stringMatching(/letter/)]);
  });

  it("is warned that minSyncReplicas is no floor", () => {
    expect(clusterWarnings(cluster({ instances: 3, minSyncReplicas: 0, maxSyncReplicas: 2 }))).toEqual([]);
    expect(clusterWarnings(cluster({ instances: 3, minSyncReplicas: 1, maxSyncReplicas: 2 }))).toEqual([
      expect.stringMatching(/^spec.minSyncReplicas has no effect/),
    ]);
  });

  it("is warned of a field that has no effect", () => {
    const idle = cluster({ probes: { liveness: { isolationCheck: { enabled: false } } } });
    expect(clusterFaults(idle)).toEqual([]);
    expect(clusterWarnings(idle)).toEqual([
      expect.stringMatching(/^spec.probes.liveness.isolationCheck has no effect/),
    ]);
  });
});

describe("a change", () => {
  const template = (storage: string) => ({ pvcTemplate: { resources: { requests: { storage } } } });

  it.each<[Spec, Spec, RegExp]>([
    [{ imageName: "pg:17.2" }, catalog(18), /^spec.imageCatalogRef.major: the major .*bootstrap.initdb.import/],
    [catalog(17), { imageName: "pg:18" }, /^spec.imageName: the major .*bootstrap.initdb.import/],
    [{}, { storage: template("900Mi") }, /cannot shrink.*bootstrap.initdb.import/],
    [{ walStorage: template("2Gi") }, { walStorage: { size: "1Gi" } }, /^spec.walStorage: a volume cannot shrink/],
    [{ walStorage: { size: "1Gi" } }, {}, /cannot be removed/],
    [{}, { bootstrap: { initdb: { owner: "shop" } } }, /^spec.bootstrap: owner cannot be changed/],
    [{}, { serviceAccountName: "mine" }, /cannot be changed/],
  ])("from %j to %j is refused", (before, after, message) => {
    expect(changeFaults(cluster(before, on17), cluster(after))).toEqual([expect.stringMatching(message)]);
  });

  it.each<[Spec, Spec]>([
    [{ imageName: "pg:17.2" }, catalog(17)],
    [{}, { walStorage: { size: "1Gi" }, storage: template("2Gi") }],
    [{ ...copy, externalClusters: [old] }, copy],
    [{ ...copy, externalClusters: [old] }, {}],
    [{ env: [{ name: "PGDATA" }] }, { env: [{ name: "PGDATA" }], instances: 2 }],
  ])("from %j to %j is admitted", (before, after) => {
    expect(changeFaults(cluster(before, on17), cluster(after))).toEqual([]);
  });

  it("may mend the bootstrap until the Cluster is initialised", () => {
    expect(changeFaults(cluster({}), cluster({ bootstrap: { initdb: { database: "shop" } } }))).toEqual([]);
  });

  it("to a hook is said to come too late", () => {
    const hooked = cluster({ bootstrap: { initdb: { postInitSQL: ["SELECT 1"] } } });
    expect(changeFaults(cluster({}, on17), hooked)).toEqual([]);
    expect(clusterWarnings(hooked, cluster({}, on17))).toEqual([
      expect.stringMatching(/^spec.bootstrap has no effect/),
    ]);
  });

  it("of class is said to reach only new volumes", () => {
    const faster = cluster({ storage: { size: "1Gi", storageClass: "fast" } });
    expect(clusterWarnings(faster, cluster({}))).toEqual([expect.stringMatching(/only to the volumes of new/)]);
  });

  it("that got past admission never puts another major version on the data", () => {
    expect(postgresImageOf(cluster({ imageName: "pg:17.3" }, on17))).toBe("pg:17.3");
    expect(postgresImageOf(cluster({ imageName: "pg:18.1" }, on17))).toBe("pg:17.2");
    expect(postgresImageOf(cluster({}, on17))).toBe("pg:17.2");
  });
});
