import { mkdtemp, rm, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { hierarchiesOf, whyUnfit } from "./cgroups.ts";

const mount = (root: string, point: string, type: string, options: string) =>
  `35 24 0:30 ${root} /sys/fs/cgroup${point} rw,nosuid shared:9 - ${type} ${type} ${options}`;

test("under v2 a cluster's cgroup goes in the root, the one place that may hold processes and pass controllers on", () => {
  const found = hierarchiesOf(mount("/", "", "cgroup2", "rw,nsdelegate"), "0::/user.slice/session-3.scope\n");
  expect(found).toEqual([{ mountPoint: "/sys/fs/cgroup", controllers: "", parent: "/sys/fs/cgroup" }]);
});

test("under v1 it goes below the present cgroup of each mounted hierarchy", () => {
  const mounts = [
    mount("/", "", "tmpfs", "ro"),
    mount("/", "/unified", "cgroup2", "rw"),
    mount("/", "/cpu,cpuacct", "cgroup", "rw,cpu,cpuacct"),
    mount("/", "/cpuset", "cgroup", "rw,cpuset"),
    mount("/box", "/systemd", "cgroup", "rw,xattr,name=systemd"),
  ];
  const membership = "5:rdma:/\n3:cpu,cpuacct:/user.slice\n2:cpuset:/\n1:name=systemd:/box/shell\n0::/\n";
  expect(hierarchiesOf(mounts.join("\n"), membership).map(({ controllers, parent }) => [controllers, parent])).toEqual([
    ["cpu,cpuacct", "/sys/fs/cgroup/cpu,cpuacct/user.slice"],
    ["cpuset", "/sys/fs/cgroup/cpuset"],
    ["name=systemd", "/sys/fs/cgroup/systemd/shell"],
  ]);
});

test.each([
  ["a machine's root", {}, undefined],
  ["a kernel without the memory controller", { controllers: "cpuset cpu pids" }, expect.stringContaining("memory")],
  ["a container's root that holds processes", { type: "domain" }, expect.stringContaining("--cgroupns=host")],
  ["a container's root that holds none", { type: "domain", procs: "" }, undefined],
])("v2 is judged before anything starts: %s", async (_, differences, verdict) => {
  const parent = await mkdtemp(join(tmpdir(), "amarre-cgroup-"));
  onTestFinished(() => rm(parent, { recursive: true }));
  const files = { controllers: "cpuset cpu memory pids", subtree_control: "pids", procs: "1\n", ...differences };
  for (const [name, text] of Object.entries(files)) await writeFile(join(parent, `cgroup.${name}`), text);
  expect(await whyUnfit([{ mountPoint: parent, controllers: "", parent }])).toEqual(verdict);
});
