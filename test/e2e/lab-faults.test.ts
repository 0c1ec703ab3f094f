import { expect } from "vitest";
import { Pod } from "../../src/kube/generated/core.ts";
import { eventually } from "../../src/testing/eventually.ts";
import { test } from "./cluster.fixture.ts";
import { busyboxPod, onSystemNode } from "./pods.fixture.ts";

test("a node that is cut off, frozen or killed falls silent, and heal brings it back with its disk", async ({
  apply,
  client,
  kubectl,
  lab,
  namespace,
}) => {
  const volume = { volumes: [{ name: "disk", emptyDir: {} }] };
  await apply(busyboxPod("server", { volumeMounts: [{ name: "disk", mountPath: "/disk" }] }, volume));
  await apply(busyboxPod("client", {}, onSystemNode));
  await kubectl("wait", "pods", "--all", "--for=condition=Ready", "--timeout=120s");
  await kubectl("exec", "server", "--", "cp", "/etc/hostname", "/disk/note");
  const server = () => client.get(Pod, { namespace, name: "server" });
  const node = (await server())?.spec?.nodeName ?? "";
  const read = async () =>
    kubectl(
      "exec",
      "client",
      "--",
      "timeout",
      "1",
      "wget",
      "-qO-",
      `http://${(await server())?.status?.podIP}/disk/note`,
    );
  const answers = async () =>
    expect(await eventually("the pod to answer", read, { timeoutMs: 120_000 })).toBe("server\n");

  try {
    await lab.amarre(["lab", "partition", node, "--from", "api"]);
    await answers();
    for (const [fault = "", ...flags] of [["partition", "--from", "nodes"], ["partition"], ["freeze"], ["kill"]]) {
      await lab.amarre(["lab", fault, node, ...flags]);
      await expect(read(), fault).rejects.toThrow("exited with");
      if (fault === "kill") await expect(lab.amarre(["lab", "freeze", node])).rejects.toThrow("has no power");
      await lab.amarre(["lab", "heal", node]);
      await answers();
    }
  } finally {
    await lab.amarre(["lab", "heal", node]);
  }
  await expect(lab.amarre(["lab", "kill", "nobody"])).rejects.toThrow("has no node nobody; it has system");
});
