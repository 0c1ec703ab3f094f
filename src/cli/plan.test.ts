import { spawnSync } from "node:child_process";
import { load } from "js-yaml";
import { describe, expect, it } from "vitest";
import { forecast } from "../inventory/forecast.ts";
import {
  asYaml,
  managed,
  node,
  nodePool,
  oneOf,
  ownedBy,
  podSpec,
  readObjects,
  runningPod,
  workload,
} from "../inventory/inventory.fixture.ts";
import { explain, explanationText, subjectOf } from "./plan/explanation.ts";
import { planTable } from "./plan/table.ts";

function amarre(args: string, input = "") {
  const command = ["--import", "tsx", "src/cli/amarre.ts", ...args.split(" ")];
  return spawnSync(process.execPath, command, { input, encoding: "utf8" });
}

const pool = nodePool([oneOf("node.kubernetes.io/instance-type", "m5.large", "m5.2xlarge")]);
const web = (replicas: number, cpu = "1500m") => workload("Deployment", "web", { replicas }, podSpec(cpu));
const pinned = { annotations: { "karpenter.sh/do-not-disrupt": "true" }, ...ownedBy("ReplicaSet", "batch-1") };
const running = [
  pool,
  node("idle", managed),
  node("held", managed),
  runningPod("api-1-x", "idle", ownedBy("ReplicaSet", "api-1")),
  runningPod("batch-1-x", "held", pinned),
];

describe("the command", () => {
  it("prints the example's plan as JSON, and all else on stderr", () => {
    const { status, stdout, stderr } = amarre("plan -f examples/shop.yaml -o json");
    const { launch, hourlyCost, passedOver } = JSON.parse(stdout);
    expect({ status, passedOver }).toEqual({ status: 0, passedOver: { Service: 1 } });
    expect(launch.flatMap(({ pods }) => pods)).toHaveLength(9 + 2 + 3);
    expect(hourlyCost.after).toBeCloseTo(
      launch.reduce((sum, { hourlyPrice }) => sum + hourlyPrice, 0),
      6,
    );
    expect(stderr).toMatch(/^Prices: aws, us-east-1, 2026-07-20.*\nCommitments/);
  });

  it("exits with 2 when a pod from stdin has no place", () => {
    const { status, stdout, stderr } = amarre("plan -f - -n shop -o yaml", asYaml(web(1, "5000")));
    expect(status).toBe(2);
    expect(load(stdout)).toMatchObject({ launch: [], unschedulable: [{ pod: "shop/web-0" }] });
    expect(stderr).toMatch(/^warning: stdin:\d+: .*did you mean 5000m\?/);
  });

  it("exits with 1 and one line for a bad file", () => {
    const { status, stdout, stderr } = amarre("explain pod web-0 -f -", asYaml(web(1, "half")));
    expect({ status, stdout }).toEqual({ status: 1, stdout: "" });
    expect(stderr).toMatch(/^error: stdin:\d+: Deployment\/default\/web: \S+\.cpu: .*\n$/);
  });
});

describe("the table", () => {
  const table = (objects: object[], wide = false) => planTable(forecast(readObjects(...objects)), wide);
  const small = nodePool([oneOf("node.kubernetes.io/instance-type", "m5.large")]);

  it("gives each of a few nodes its fill and its price an hour and a month", () => {
    expect(
      table([small, web(2)]).match(/m5\.large +on-demand +us-east-1. +1 +77% +14% +0\.0960 +70\.08/g),
    ).toHaveLength(2);
  });

  it("names the rule that keeps a node, rather than that nothing is saved", () => {
    const nodeSelector = { team: "data" };
    const pod = runningPod("etl-1-x", "own", ownedBy("ReplicaSet", "etl-1"), podSpec("1", "1Gi", { nodeSelector }));
    expect(table([pool, node("own", { ...managed, ...nodeSelector }), pod])).toMatch(/own .* NodeAffinity: default/);
  });

  it("groups many nodes, unless it is wide", () => {
    const grouped = table([small, web(800)]);
    expect(grouped).toMatch(/800 +default +m5\.large +on-demand .* 76\.8000 +56,064\.00/);
    expect(grouped.split("\n").length).toBeLessThan(20);
    expect(table([small, web(800)], true).match(/m5\.large/g)).toHaveLength(800);
  });

  it("owns up to pods that request nothing", () => {
    const bare = workload("Deployment", "bare", { replicas: 3 }, { containers: [{ name: "main" }] });
    expect(table([small, web(2), bare])).toContain("since they request none: 3 pods.");
  });

  it("shows the saving, and why a node stays", () => {
    const text = table(running);
    expect(text).toMatch(/Saving +0\.3840 +280\.32 +50\.0%/);
    expect(text).toMatch(/held .*DoNotDisrupt/);
  });

  it("shows an unknown type as unpriced, without letting its label steer the terminal", () => {
    const text = table([pool, node("n1", { "node.kubernetes.io/instance-type": "odd\u001b[2J" })]);
    expect(text).toMatch(/n1 .* unpriced/);
    expect(text).not.toContain("\u001b");
  });
});

describe("an explanation", () => {
  const explained = (target: string, objects: object[] = running) => {
    const result = forecast(readObjects(...objects));
    const explanation = explain(subjectOf(target, undefined), result.plan, result.objects);
    return { ...explanation, text: explanationText(explanation, result) };
  };

  it("names the rule and the object that hold a node", () => {
    const { outcome, text } = explained("node/held");
    expect(outcome).toBe("keep");
    expect(text).toContain("DoNotDisrupt: Pod/default/batch-1-x");
  });

  it("follows a pod off a node that goes", () => {
    expect(explained("node/idle")).toMatchObject({
      outcome: "remove",
      moves: [{ pod: "default/api-1-x", to: "held" }],
    });
    expect(explained("po/default/api-1-x")).toMatchObject({ outcome: "moves", node: "held" });
  });

  it("names the pool that cannot hold a pod", () => {
    expect(explained("pod/web-0", [pool, web(1, "64")])).toMatchObject({
      outcome: "unschedulable",
      causes: [{ rule: "Resources", object: "NodePool/default" }],
    });
  });

  it("helps with a name that is wrong or could mean two pods", () => {
    expect(() => explained("pod/web", [web(1)])).toThrow("did you mean web-0?");
    expect(() => explained("node/hold")).toThrow("did you mean held?");
    expect(() => explained("deploy/web")).toThrow("expected pod/NAME");
    const twins = ["a", "b"].map((namespace) => ({ ...web(1), metadata: { name: "web", namespace } }));
    expect(() => explained("pod/web-0", twins)).toThrow("pod/web-0 is a/web-0, b/web-0; choose one with -n");
  });
});
