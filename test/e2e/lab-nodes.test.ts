import { readFile } from "node:fs/promises";
import { get } from "node:https";
import { expect } from "vitest";
import { NodeClaim } from "../../src/kinds/node-claim.ts";
import { Node, Pod } from "../../src/kube/generated/core.ts";
import { toMilli, toUnits } from "../../src/kube/quantity.ts";
import { gateway, ports } from "../../src/lab/network.ts";
import { processTree } from "../../src/lab/process-identity.ts";
import { readState } from "../../src/lab/state.ts";
import { eventually } from "../../src/testing/eventually.ts";
import { type Lab, succeed } from "../lab.fixture.ts";
import { test } from "./cluster.fixture.ts";
import { busyboxPod, onSystemNode } from "./pods.fixture.ts";

/** A process in the control plane's network. */
async function supervisorPid({ home }: Lab): Promise<number> {
  const { supervisor } = (await readState(home)) ?? {};
  for (const { pid } of supervisor ? processTree(supervisor) : []) {
    if ((await readFile(`/proc/${pid}/cmdline`, "utf8")).startsWith(`${process.execPath}\0`)) return pid;
  }
  throw new Error("the cluster has no supervisor");
}

test("a pod reaches a Service on another node by its name", async ({ apply, kubectl }) => {
  await apply(busyboxPod("server"));
  await apply(busyboxPod("client", {}, onSystemNode));
  await kubectl("expose", "pod", "server", "--port", "80");
  await kubectl("wait", "pods", "--all", "--for=condition=Ready", "--timeout=120s");
  const fetched = (from: string) => kubectl("exec", from, "--", "wget", "-qO-", "http://server/etc/hostname");
  expect(await eventually("the Service to answer", () => fetched("client"))).toBe("server\n");
  expect(await eventually("the Service to answer its own pod", () => fetched("server"))).toBe("server\n");
});

test("a launched node is shrunk to its instance type, and enforces memory limits", async ({
  apply,
  client,
  kubectl,
  namespace,
}) => {
  const command = ["dd", "if=/dev/zero", "of=/dev/null", "bs=200M", "count=1"];
  await apply(busyboxPod("greedy", { command, resources: { limits: { memory: "32Mi" } } }, { restartPolicy: "Never" }));
  await kubectl("wait", "pod/greedy", "--for=jsonpath={.status.phase}=Failed", "--timeout=120s");
  const pod = await client.get(Pod, { namespace, name: "greedy" });
  expect(pod?.status?.containerStatuses?.[0]?.state?.terminated?.exitCode).toBe(137);
  const name = pod?.spec?.nodeName ?? "";
  const claim = (await client.list(NodeClaim)).find(({ status }) => status?.nodeName === name);
  const [promised, found] = [claim, await client.get(Node, { name })].map((object) => object?.status?.allocatable);
  expect(toMilli(found?.cpu ?? "")).toBe(toMilli(promised?.cpu ?? ""));
  expect(toUnits(found?.memory ?? "")).toBe(toUnits(promised?.memory ?? ""));
});

test("the network has no way out, and names outside it do not exist", async ({ apply, client, lab, namespace }) => {
  const table = async (name: string) => {
    const lines = (await readFile(`/proc/${await supervisorPid(lab)}/net/${name}`, "utf8")).trim().split("\n");
    return lines.map((line) => line.trim().split(/[\s:]+/));
  };
  const links = (await table("dev")).slice(2).map(([link]) => link);
  expect(links).toContain("bridge0");
  // Some kernels put idle tunnel devices in every namespace, so it is the routes that count.
  for (const [link, destination] of (await table("route")).slice(1)) {
    expect(link).toBe("bridge0");
    expect(destination).not.toBe("00000000");
  }

  await apply(busyboxPod("outside", { image: "registry.test/app:1" }, onSystemNode));
  await eventually("the pull to fail", async () => {
    const pod = await client.get(Pod, { namespace, name: "outside" });
    return pod?.status?.containerStatuses?.[0]?.state?.waiting?.message?.includes("no such host");
  });
});

test("the API is on loopback only, and refuses a caller without credentials", async ({ client, lab }) => {
  const port = Number(new URL(client.server).port).toString(16).toUpperCase();
  const sockets = await Promise.all(["tcp", "tcp6"].map((name) => readFile(`/proc/net/${name}`, "utf8").catch(String)));
  const listening = [...sockets.join().matchAll(new RegExp(`(\\w+):${port} \\w+:0000 0A`, "g"))];
  expect(listening.map(([, address]) => address)).toEqual(["0100007F"]);

  const { machineApi } = JSON.parse(await readFile(lab.home.ready, "utf8"));
  const status = await new Promise((resolve, reject) => {
    get(`${client.server}/api`, { ca: machineApi.ca }, (reply) => resolve(reply.resume().statusCode)).on(
      "error",
      reject,
    );
  });
  expect(status).toBe(401);
});

test("inside the network, the machine API and the kubelet refuse a caller without credentials", async ({
  client,
  lab,
}) => {
  const { machineApi } = JSON.parse(await readFile(lab.home.ready, "utf8"));
  const address = (await client.get(Node, { name: "system" }))?.status?.addresses?.[0]?.address;
  const script = `const [url, ca] = process.argv.slice(1);
    require("https").get(url, { ca }, (reply) => console.log(reply.resume().statusCode))`;
  for (const url of [`https://${gateway}:${ports.machineApi}/v1/machines`, `https://${address}:10250/pods`]) {
    const inside = ["--net", "--target", String(await supervisorPid(lab))];
    expect(await succeed("nsenter", [...inside, process.execPath, "-e", script, url, machineApi.ca])).toBe("401\n");
  }
});
