import { describe, expect, it } from "vitest";
import { builtInCatalog } from "../catalog/catalog.ts";
import { type ForecastOptions, forecast } from "./forecast.ts";
import {
  ec2NodeClass,
  managed,
  node,
  nodePool,
  oneOf,
  ownedBy,
  podSpec,
  readObjects,
  runningPod,
  stored,
  workload,
} from "./inventory.fixture.ts";

const zone = "topology.kubernetes.io/zone";
const type = "node.kubernetes.io/instance-type";
const web = (pod: object = podSpec(), replicas = 1) => workload("Deployment", "web", { replicas }, pod);
const forecastOf = (objects: object[], options?: ForecastOptions) => forecast(readObjects(...objects), options);
const busy = (name: string, labels?: object) => [
  node(name, labels),
  runningPod(`on-${name}`, name, ownedBy("ReplicaSet", "app-1")),
];

describe("with no NodePool", () => {
  it("assumes a general one, and says which", () => {
    const { plan, assumedPool } = forecastOf([web()]);
    expect(assumedPool).toBe("on-demand, amd64, categories c/m/r, generation 3 and later");
    expect(plan.launch).toMatchObject([
      { nodePool: "general", capacityType: "on-demand", instanceType: expect.stringMatching(/^[cmr]/) },
    ]);
  });

  it("adds GPU types for a pod that needs one", () => {
    const pod = { containers: [{ name: "main", resources: { limits: { "nvidia.com/gpu": 1 } } }] };
    expect(forecastOf([web(pod)]).plan.launch[0]?.instanceType).toBe("g4dn.xlarge");
  });

  it("adds spot and arm64 nodes for the pods that insist on them, and for no others", () => {
    const matchExpressions = [oneOf("karpenter.sh/capacity-type", "spot")];
    const nodeAffinity = {
      requiredDuringSchedulingIgnoredDuringExecution: { nodeSelectorTerms: [{ matchExpressions }] },
    };
    const { plan, assumedPool } = forecastOf([
      web(podSpec("3")),
      workload("Deployment", "arm", {}, podSpec("1", "1Gi", { nodeSelector: { "kubernetes.io/arch": "arm64" } })),
      workload("Deployment", "batch", {}, podSpec("1", "1Gi", { affinity: { nodeAffinity } })),
    ]);
    expect(Object.fromEntries(plan.launch.map(({ nodePool, pods }) => [nodePool, pods]))).toEqual({
      general: ["default/web-0"],
      "general-arm64": ["default/arm-0"],
      "general-spot": ["default/batch-0"],
    });
    expect(assumedPool).toContain("also arm64, spot");
  });

  it("keeps an arm64 cluster on arm64", () => {
    const { plan } = forecastOf(busy("n1", { [type]: "m7g.2xlarge", "kubernetes.io/arch": "arm64" }));
    expect(plan.launch.map(({ labels }) => labels["kubernetes.io/arch"])).toEqual(["arm64"]);
  });

  it("warns when the nodes name a pool that was not dumped", () => {
    expect(forecastOf(busy("n1", managed)).warnings).toEqual([
      expect.stringContaining("NodePool/default is not in the input"),
    ]);
    expect(forecastOf([nodePool(), ...busy("n1", managed)]).warnings).toEqual([]);
  });

  it("reprices the running nodes on their own cloud, unless told not to", () => {
    const cluster = busy("aks-1", { [type]: "standard_d8s_v5", [zone]: "eastus-1" });
    const { plan } = forecastOf(cluster);
    expect(plan.remove).toMatchObject([{ name: "aks-1", hourlyPrice: 0.384 }]);
    expect(plan.launch[0]?.instanceType).toMatch(/^Standard_[DEF]2/);
    expect(forecastOf(cluster, { whatIf: false }).plan.remove).toEqual([]);
  });
});

describe("running nodes", () => {
  it("outside the pools stay unless a what-if is asked for", () => {
    const cluster = [nodePool(), ...busy("n1")];
    expect(forecastOf(cluster)).toMatchObject({ unmanagedNodes: 1, plan: { remove: [] } });
    expect(forecastOf(cluster, { whatIf: true }).plan.remove).toHaveLength(1);
  });

  it("are priced as spot by EKS's own label", () => {
    const { plan } = forecastOf([
      nodePool(),
      ...busy("n1", { [type]: "m5.large", "eks.amazonaws.com/capacityType": "SPOT" }),
    ]);
    expect(plan.hourlyCost.before).toBe(0.03264);
  });

  it("of an unknown type are unpriced, not free", () => {
    const { plan } = forecastOf([nodePool(), ...busy("n1", { ...managed, [type]: "z99.huge" })], { whatIf: true });
    expect(plan.keep).toHaveLength(1);
    expect(plan.keep[0]?.hourlyPrice).toBeUndefined();
  });
});

describe("what is passed over", () => {
  it("includes the Helm hooks that an install does not run", () => {
    const hook = (name: string) => ({
      ...workload("Job", name),
      metadata: { name, annotations: { "helm.sh/hook": name } },
    });
    const { plan, passedOver } = forecastOf(["test", "pre-delete", "post-install"].map(hook));
    expect(plan.launch.flatMap(({ pods }) => pods)).toEqual(["default/post-install-0"]);
    expect([...passedOver]).toEqual([["Helm hook", 2]]);
  });

  it.each([
    [{ ...workload("Rollout", "api"), apiVersion: "argoproj.io/v1alpha1" }, "this Rollout is not expanded"],
    [{ apiVersion: "kustomize.config.k8s.io/v1beta1", kind: "Kustomization" }, "kubectl kustomize"],
    [{ apiVersion: "karpenter.sh/v1alpha5", kind: "Provisioner" }, "convert it to a NodePool"],
  ])("gets a warning when it would have changed the plan (%#)", (object, warning) => {
    expect(forecastOf([web(), object]).warnings).toEqual([expect.stringContaining(warning)]);
  });
});

describe("zones", () => {
  const spread = podSpec("1", "1Gi", {
    topologySpreadConstraints: [
      {
        maxSkew: 1,
        topologyKey: zone,
        whenUnsatisfiable: "DoNotSchedule",
        labelSelector: { matchLabels: { app: "web" } },
      },
    ],
  });
  const zonesUsed = (...objects: object[]) => {
    const { launch, keep } = forecastOf([...objects, web(spread, 6)]).plan;
    return [...new Set([...launch, ...keep].map((node) => node.zone))].sort();
  };

  it("are a, b and c unless the input names others", () => {
    expect(zonesUsed(nodePool())).toEqual(["us-east-1a", "us-east-1b", "us-east-1c"]);
    expect(zonesUsed(nodePool([oneOf(zone, "us-east-1d", "us-east-1f")]))).toEqual(["us-east-1d", "us-east-1f"]);
    expect(
      zonesUsed(nodePool(), ...busy("n1", { [zone]: "us-west-1a" }), ...busy("n2", { [zone]: "us-west-1c" })),
    ).toEqual(["us-west-1a", "us-west-1c"]);
  });

  it("in another region bring a warning about the prices", () => {
    const { plan, warnings } = forecastOf([web(podSpec("1", "1Gi", { nodeSelector: { [zone]: "eu-west-1b" } }))]);
    expect(plan.launch[0]?.zone).toBe("eu-west-1b");
    expect(warnings).toEqual([
      expect.stringContaining("the cluster is in eu-west-1, but the prices are those of us-east-1"),
    ]);
  });

  it("are not made up for a pod that names none that exists", () => {
    expect(
      forecastOf([web(podSpec("1", "1Gi", { nodeSelector: { [zone]: "us-east-1z" } }))]).plan.unschedulable,
    ).toHaveLength(1);
  });
});

describe("pools", () => {
  const large = nodePool([oneOf(type, "m5.large")]);

  it("get their class's settings and the overlays' prices", () => {
    const overlay = {
      apiVersion: "karpenter.sh/v1alpha1",
      kind: "NodeOverlay",
      metadata: { name: "deal" },
      spec: { price: "0.05" },
    };
    const { plan } = forecastOf([
      large,
      ec2NodeClass("default", { kubelet: { maxPods: 2 } }),
      overlay,
      web(podSpec("10m", "10Mi"), 6),
    ]);
    expect(plan.launch.map(({ hourlyPrice }) => hourlyPrice)).toEqual([0.05, 0.05, 0.05]);
  });

  it("of an unknown class need a catalogue to be chosen", () => {
    const objects = [nodePool([], { kind: "KWOKNodeClass" }), web()];
    expect(() => forecastOf(objects)).toThrow(
      /^app.yaml:\d+: NodePool\/default: spec.template.spec.nodeClassRef.kind: /,
    );
    expect(forecastOf(objects, { catalog: builtInCatalog("azure") }).plan.launch[0]?.instanceType).toMatch(
      /^Standard_/,
    );
  });

  it("are warned of names that the catalogue lacks", () => {
    const pool = nodePool([oneOf(type, "m5.large", "m5.larg"), oneOf("karpenter.k8s.aws/instance-famly", "m5")]);
    expect(forecastOf([pool]).warnings).toEqual(
      expect.arrayContaining([
        expect.stringContaining("has no price for m5.larg,"),
        expect.stringContaining("did you mean karpenter.k8s.aws/instance-family?"),
      ]),
    );
  });

  it("of a running cluster are left out when their class is not supported, but not replaced by an assumed one", () => {
    const windows = [stored(nodePool([], { name: "win" })), stored(ec2NodeClass("win", { amiFamily: "Windows2022" }))];
    const { plan, warnings } = forecastOf([large, ...windows, web()]);
    expect(plan.launch[0]?.instanceType).toBe("m5.large");
    expect(warnings).toContain("NodePool/win is left out of the plan with its EC2NodeClass");
    expect(() => forecastOf([...windows, web()])).toThrow("EC2NodeClass/win: spec.amiFamily");
  });

  it("of a running cluster keep a class that merely has a field we do not know", () => {
    const nodeClass = stored(ec2NodeClass("default", { cpuOptions: {}, kubelet: { maxPods: 7 } }));
    const { plan, warnings } = forecastOf([large, nodeClass, web()]);
    expect(plan.launch[0]?.allocatable.pods).toBe(7);
    expect(warnings).toEqual([expect.stringContaining("spec.cpuOptions: is unknown")]);
  });
});
