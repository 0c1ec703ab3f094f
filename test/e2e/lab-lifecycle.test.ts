/** Each test here has a cluster of its own, beside the shared one. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { existsSync } from "node:fs";
import { readFile, writeFile } from "node:fs/promises";
import { createServer as createProxy } from "node:http";
import { createServer } from "node:https";
import { connect } from "node:net";
import { join } from "node:path";
import { expect, onTestFinished } from "vitest";
import { text } from "../../src/image/files.ts";
import { imageOf } from "../../src/image/image.ts";
import { buildLayer } from "../../src/image/layer.ts";
import { createAuthority, issueCertificate } from "../../src/kube/x509.ts";
import { splice } from "../../src/lab/forward.ts";
import { registry } from "../../src/lab/images/registry.ts";
import { readShelf } from "../../src/lab/images/shelf.ts";
import { killTree, processTree } from "../../src/lab/process-identity.ts";
import { listen } from "../../src/lab/services.ts";
import { readState } from "../../src/lab/state.ts";
import { eventually } from "../../src/testing/eventually.ts";
import { hostSettings, noTraces, trace } from "../host.fixture.ts";
import { amarrePath, type Lab, newLab, removeLab } from "../lab.fixture.ts";
import { test as withShared } from "./cluster.fixture.ts";
import { busyboxPod, onSystemNode } from "./pods.fixture.ts";

const test = withShared.extend<{ own: Lab }>({
  // Asking for the shared cluster skips the test where real nodes cannot run.
  own: async ({ lab: _ }, use) => {
    const own = await newLab();
    await use(own);
    await removeLab(own);
  },
});

async function runPod(lab: Lab, pod: ReturnType<typeof busyboxPod>): Promise<void> {
  await lab.kubectl(["apply", "-f", "-"], { input: JSON.stringify(pod) });
  await lab.kubectl(["wait", "pod", pod.metadata.name, "--for=condition=Ready", "--timeout=120s"]);
}

async function downLeavesNothing(lab: Lab): Promise<void> {
  const left = await trace(lab);
  await lab.amarre(["down"]);
  expect(await left()).toEqual(noTraces);
}

/** Kills the first of the cluster's processes whose command line matches. */
async function crash({ home }: Lab, command: RegExp): Promise<void> {
  const { supervisor } = (await readState(home)) ?? {};
  for (const member of supervisor ? processTree(supervisor) : []) {
    const line = await readFile(`/proc/${member.pid}/cmdline`, "utf8").catch(() => "");
    if (command.test(line)) return killTree(member);
  }
  throw new Error(`no process of the cluster matches ${command}`);
}

test.for([
  ["it has claimed the home", "state.json"],
  ["the supervisor is starting", "logs/supervisor.log"],
  ["images are being unpacked", "nodes/_seed.disk/var/log/containerd.log"],
  ["the system node has booted", "nodes/system/disk/var/log/kubelet.log"],
] as const)("down leaves nothing when up is killed once %s", async ([, sign], { own }) => {
  const up = spawn(process.execPath, [amarrePath, "up"], { env: { ...process.env, ...own.env }, stdio: "ignore" });
  const ended = once(up, "exit");
  await eventually(sign, () => existsSync(join(own.home.cluster, sign)));
  up.kill("SIGKILL");
  expect(await ended).toEqual([null, "SIGKILL"]);
  await downLeavesNothing(own);
});

test("a second cluster runs beside the first, survives crashes with its data, and goes without a trace", async ({
  lab,
  own,
}) => {
  const before = await hostSettings();
  await Promise.all([own.amarre(["up"]), own.amarre(["up"])]);
  const volumes = ["/dev", "/data"].map((path) => ({ name: path.slice(1), hostPath: { path } }));
  const volumeMounts = volumes.map(({ name, hostPath }) => ({ name, mountPath: hostPath.path }));
  const container = { volumeMounts, securityContext: { privileged: true } };
  await runPod(own, busyboxPod("keeper", container, { ...onSystemNode, volumes }));
  const inPod = (script: string) => own.kubectl(["exec", "keeper", "--", "sh", "-c", script]);
  // Unlike a mounted one, this loop device does not release itself.
  const attach = () => inPod("truncate -s 1M /data/disk && losetup -f /data/disk");
  await inPod("echo kept > /data/note");
  await attach();
  expect(await lab.kubectl(["get", "pod", "keeper", "--ignore-not-found"])).toBe("");
  expect(await hostSettings()).toMatchObject(before);

  for (const server of [/bin\/etcd\0/, /^[^\0]*unshare\0--net\0--mount/]) {
    await crash(own, server);
    // A new object proves that etcd is back, where a read could come from the API server's cache.
    await eventually("a write to succeed", () => own.kubectl(["create", "configmap", crypto.randomUUID()]));
    expect(await eventually("the pod to answer", () => inPod("cat /data/note"), { timeoutMs: 120_000 })).toBe("kept\n");
  }

  await attach();
  const ofFirstRun = await trace(own);
  expect((await ofFirstRun()).loopDevices).toHaveLength(1);
  await crash(own, /^[^\0]*\0[^\0]*supervisor\.js\0supervise/);
  await eventually("every process to end", async () => (await ofFirstRun()).processes.length === 0);
  await own.amarre(["up"]);
  expect(await ofFirstRun()).toMatchObject({ cgroups: [], loopDevices: [] });
  expect(await eventually("the pod to run again", () => inPod("cat /data/note"))).toBe("kept\n");

  await attach();
  await downLeavesNothing(own);
  expect(await lab.kubectl(["get", "--raw", "/readyz"])).toBe("ok");
});

test("with --egress a node pulls an image from a registry outside the cluster", async ({ lab, own }) => {
  const base = (await readShelf(lab.home))[0]?.image.layers.slice(0, 1) ?? [];
  const outside = await newLab();
  onTestFinished(() => removeLab(outside));
  const image = imageOf([...base, await buildLayer({ "/from": text("outside") }, outside.home.root)], {});
  const authority = await createAuthority({ commonName: "outside", lifetimeDays: 1 });
  const serving = { commonName: "registry", usage: "server", hosts: ["registry.test"], lifetimeDays: 1 } as const;
  const images = async () => [{ names: ["registry.test/app:1"], image }];
  const server = createServer(await issueCertificate(authority, serving), registry({ images, standIns: false }));
  const port = await listen(server, "127.0.0.1", 0);
  // Stands for the user's proxy. Whatever is asked of it, traffic stays on loopback.
  const asked = new Set<string | undefined>();
  const proxy = createProxy().on("connect", ({ url }, socket) => {
    asked.add(url);
    socket.write("HTTP/1.1 200 OK\r\n\r\n");
    splice(socket, connect(port, "127.0.0.1"));
  });
  onTestFinished(() => void [server.close(), proxy.close()]);
  const trusted = join(outside.home.root, "ca.crt");
  await writeFile(trusted, authority.cert);
  const HTTPS_PROXY = `http://127.0.0.1:${await listen(proxy, "127.0.0.1", 0)}`;

  await own.amarre(["up"]);
  await own.kubectl(["create", "configmap", "kept"]);
  await own.amarre(["up", "--egress"], { env: { HTTPS_PROXY, NO_PROXY: "", no_proxy: "", SSL_CERT_FILE: trusted } });
  await runPod(own, busyboxPod("pulled", { image: "registry.test/app:1" }, onSystemNode));
  expect(await own.kubectl(["exec", "pulled", "--", "cat", "/from"])).toBe("outside\n");
  expect(await own.kubectl(["get", "configmap", "kept", "-o", "name"])).toBe("configmap/kept\n");
  expect([...asked]).toEqual(["registry.test:443"]);
  await downLeavesNothing(own);
});
