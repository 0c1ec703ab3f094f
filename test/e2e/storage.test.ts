import { existsSync, readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { LocalVolume } from "../../src/kinds/local-volume.ts";
import { PersistentVolume, PersistentVolumeClaim, Pod } from "../../src/kube/generated/core.ts";
import { trueCondition } from "../../src/sdk/resource.ts";
import { eventually } from "../../src/testing/eventually.ts";
import { test } from "./cluster.fixture.ts";

const claim = `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: data }
spec: { accessModes: [ReadWriteOnce], resources: { requests: { storage: 300Mi } } }
`;

const pod = (name: string, readOnly: boolean) => `
apiVersion: v1
kind: Pod
metadata: { name: ${name} }
spec:
  terminationGracePeriodSeconds: 1
  securityContext: { runAsUser: 1000, runAsGroup: 1000, fsGroup: 2000 }
  containers: [{ name: main, image: busybox, command: [sleep, "3600"], volumeMounts: [{ name: data, mountPath: /data }] }]
  volumes: [{ name: data, persistentVolumeClaim: { claimName: data, readOnly: ${readOnly} } }]
`;

/** The host's loop devices whose file belongs to the volume. */
const loopsOf = (volume: string): string[] =>
  readdirSync("/sys/block").filter((device) => {
    try {
      return readFileSync(`/sys/block/${device}/loop/backing_file`, "utf8").includes(volume);
    } catch {
      return false;
    }
  });

test("a volume keeps its data and its size through restarts, and goes with its claim", async ({
  apply,
  client,
  kubectl,
  lab,
  namespace,
}) => {
  const sh = (name: string, script: string) => kubectl("exec", name, "--", "sh", "-c", script);
  async function start(name: string, readOnly = false): Promise<string> {
    await apply(pod(name, readOnly));
    await kubectl("wait", `pod/${name}`, "--for=condition=Ready", "--timeout=180s");
    return (await client.get(Pod, { namespace, name }))?.spec?.nodeName ?? "";
  }

  await apply(claim);
  const node = await start("writer");
  const name = (await client.get(PersistentVolumeClaim, { namespace, name: "data" }))?.spec?.volumeName ?? "";
  const folder = join(lab.home.nodes, node, "disk/var/lib/amarre/volumes", name);
  expect(existsSync(folder)).toBe(true);
  expect(loopsOf(name)).toHaveLength(1);
  expect(await sh("writer", "echo first > /data/rows && stat -c %g /data/rows")).toMatch(/^2000\s*$/);
  await expect(sh("writer", "dd if=/dev/zero of=/data/big bs=1M count=301")).rejects.toThrow("No space left");
  await sh("writer", "rm /data/big");

  const plugins = () =>
    client.list(Pod, {
      namespace: "amarre-system",
      labelSelector: "app.kubernetes.io/name=amarre-storage-node",
      fieldSelector: `spec.nodeName=${node}`,
    });
  const [plugin] = await plugins();
  if (!plugin) throw new Error(`no plugin runs on ${node}`);
  await client.delete(Pod, plugin.metadata);
  await eventually("a new plugin", async () =>
    (await plugins()).some((each) => each.metadata.uid !== plugin.metadata.uid && trueCondition(each, "Ready")),
  );
  await sh("writer", "echo second >> /data/rows && sync /data/rows");

  await kubectl("delete", "pod/writer");
  await eventually("the loop device to clear", () => loopsOf(name).length === 0);
  expect(await start("reader", true)).toBe(node);
  expect((await sh("reader", "cat /data/rows")).trim()).toBe("first\nsecond");
  await expect(sh("reader", "touch /data/more")).rejects.toThrow("Read-only file system");

  await kubectl("delete", "pod/reader", "pvc/data");
  await eventually(
    "the volume's objects to go",
    async () => !(await client.get(PersistentVolume, { name })) && !(await client.get(LocalVolume, { name })),
    { timeoutMs: 120_000 },
  );
  expect(existsSync(folder)).toBe(false);
  expect(loopsOf(name)).toEqual([]);
});

const claimOf = (name: string, storageClass: string, more = "") => `
apiVersion: v1
kind: PersistentVolumeClaim
metadata: { name: ${name} }
spec: { storageClassName: ${storageClass}, accessModes: [ReadWriteOnce], resources: { requests: { storage: 400Mi } }, ${more} }
---
apiVersion: v1
kind: Pod
metadata: { name: ${name} }
spec:
  terminationGracePeriodSeconds: 1
  containers: [{ name: main, image: busybox, command: [sleep, "3600"], volumeMounts: [{ name: data, mountPath: /data }] }]
  volumes: [{ name: data, persistentVolumeClaim: { claimName: ${name} } }]
`;

test.for(["amarre-local", "amarre-zonal"])(
  "a volume of %s grows under its pod, and its snapshot is restored after it has gone",
  async (storageClass, { apply, kubectl }) => {
    const sh = (name: string, script: string) => kubectl("exec", name, "--", "sh", "-c", script);
    const wait = (object: string, condition: string) => kubectl("wait", object, `--for=${condition}`, "--timeout=180s");
    await apply(claimOf("first", storageClass).replace("400Mi", "300Mi"));
    await wait("pod/first", "condition=Ready");
    await kubectl("patch", "pvc/first", "-p", '{"spec":{"resources":{"requests":{"storage":"400Mi"}}}}');
    await wait("pvc/first", "jsonpath={.status.capacity.storage}=400Mi");
    await sh("first", "fallocate -l 280M /data/big && rm /data/big && echo before > /data/rows");

    await apply(`{ apiVersion: snapshot.storage.k8s.io/v1, kind: VolumeSnapshot, metadata: { name: shot },
      spec: { source: { persistentVolumeClaimName: first } } }`);
    await wait("volumesnapshot/shot", "jsonpath={.status.readyToUse}=true");
    await sh("first", "echo after >> /data/rows");
    await kubectl("delete", "pod/first", "pvc/first");

    const source = "dataSource: { apiGroup: snapshot.storage.k8s.io, kind: VolumeSnapshot, name: shot }";
    await apply(claimOf("second", storageClass, source));
    await wait("pod/second", "condition=Ready");
    expect((await sh("second", "cat /data/rows")).trim()).toBe("before");
    await kubectl("delete", "volumesnapshot/shot");
  },
);
