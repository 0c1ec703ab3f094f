import { Cluster } from "../../kinds/cluster.ts";
import type { Pod } from "../../kube/generated/core.ts";
import type { Stored } from "../../kube/kind.ts";
import type { Request } from "../handover/requests.ts";
import type { Scene } from "../handover/scene.ts";
import type { Site } from "../handover/sites.ts";
import { type Authority, firstAuthority, roleOf } from "../protocol/authority.ts";
import type { Report } from "../protocol/report.ts";
import { settingsOf } from "./agent-settings.ts";
import { nextChanges } from "./changes.ts";
import type { Instance } from "./observed.ts";

const stored = { namespace: "shop", uid: "u", resourceVersion: "1", creationTimestamp: "" };
const address = { host: "10.0.0.1", port: 1, peerPort: 2 };

interface Part extends Partial<Instance> {
  readonly says?: Partial<Report>;
  readonly site?: Partial<Site>;
  /** It is asked to leave its node. */
  readonly asked?: Partial<Request>;
  /** No node has come for it. */
  readonly homeless?: true;
  readonly claimAnnotations?: Record<string, string>;
}

export interface Sketch {
  readonly wanted?: number;
  /** The instances, a letter each. The first is the primary. */
  readonly ids?: string;
  readonly local?: boolean;
  readonly spec?: object;
  readonly annotations?: Record<string, string>;
  readonly status?: Cluster["status"];
  readonly record?: Partial<Authority>;
  readonly each?: Readonly<Record<string, Part>>;
  readonly inadmissible?: string;
}

/** Three healthy instances, `a` to `c`, each on a node of its name, but for what the sketch changes. It is time 0. */
export function observe(sketch: Sketch = {}): Scene {
  const { wanted = 3, local = false, each = {}, annotations, inadmissible } = sketch;
  const status = { conditions: [{ type: "CredentialsReady", status: "True" }], ...sketch.status };
  const spec = Cluster.definition.spec.parse({ instances: wanted, storage: { size: "1Gi" }, ...sketch.spec });
  const metadata = { name: "db", annotations };
  const cluster = { apiVersion: Cluster.apiVersion, kind: Cluster.kind, metadata, spec, status } as Cluster;
  const settings = settingsOf(cluster);
  const ids = [...(sketch.ids ?? "abc")];
  const voters = ids.slice(1).filter((id) => !each[id]?.homeless);
  const quorum = { voters, acks: Math.min(1, voters.length) };
  const members = Object.fromEntries(ids.map((name) => [name, { name, state: "active" as const, address }]));
  const first = firstAuthority(ids[0] ?? "", "", ids.length);
  const record = { ...first, systemId: "1", quorum, enabled: quorum, members, ...sketch.record };
  const instances = ids.map((id, index): Instance => {
    const { says, homeless, claimAnnotations, healthy = !homeless, ...rest } = each[id] ?? {};
    const [role, metadata] = [roleOf(record, id), { ...stored, name: id }];
    const pod: Stored<Pod> = {
      apiVersion: "v1",
      kind: "Pod",
      metadata: { ...metadata, labels: role ? { "cnpg.io/instanceRole": role } : {} },
      spec: { nodeName: homeless ? undefined : id, containers: [] },
      status: { conditions: [{ type: "Ready", status: healthy ? "True" : "False" }] },
    };
    const claim = {
      apiVersion: "v1",
      kind: "PersistentVolumeClaim",
      spec: { resources: { requests: { storage: spec.storage.size ?? "0" } } },
      metadata: { ...metadata, annotations: claimAnnotations },
    } as const;
    const { digest } = settings.tuning;
    const report = {
      version: 1,
      epoch: 1,
      state: "streaming",
      why: "",
      needsRestart: false,
      settings: digest,
      ...says,
    } as const;
    const well = { healthy, doomed: false, outdated: false, mustShare: false };
    return { id, name: id, serial: index + 1, claim, pod, wantedPod: pod, report, ...well, ...rest };
  });
  const site = { local, spot: false, cordoned: false, leaving: false };
  return {
    ...{ cluster, record, settings, instances, inadmissible, nowMs: 0 },
    pods: instances.flatMap(({ pod }) => pod ?? []),
    sites: new Map(instances.map(({ id, pod }) => [id, { ...site, node: pod?.spec?.nodeName, ...each[id]?.site }])),
    requests: instances.flatMap((instance) => {
      const { asked } = each[instance.id] ?? {};
      return asked ? [{ instance, node: instance.id, cause: "Handover" as const, ...asked }] : [];
    }),
    homeless: new Map(ids.filter((id) => each[id]?.homeless).map((id) => [id, "0/3 nodes are available"])),
  };
}

/** What the operator would write, the pods' annotations aside. */
export function changesIn(sketch?: Sketch, options?: Parameters<typeof nextChanges>[1]): string[] {
  return nextChanges(observe(sketch), options).flatMap((change) => {
    if (change.do === "annotate-pod") return [];
    if (change.do === "record") return change.why ?? "record";
    if (change.do === "create-claim") return `create-claim ${change.serial}`;
    return `${change.do} ${"pod" in change ? change.pod.metadata.name : change.instance.name}`;
  });
}
