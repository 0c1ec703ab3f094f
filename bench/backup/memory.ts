/** On real nodes, under the limits of examples/first-database.yaml. */
import { execFile } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { promisify } from "node:util";
import { parseAllDocuments } from "yaml";
import { packagePath } from "../../src/image/package-root.ts";
import { onCluster } from "../lab.ts";

const example = (name: string) =>
  parseAllDocuments(readFileSync(packagePath("examples", name), "utf8")).map((document) => document.toJS());

/** The container's own cgroup, in either version. Page cache is left out, since the kernel can take it back. */
const readMemory =
  "cd /sys/fs/cgroup; cat memory.stat memory.events memory/memory.stat memory/memory.oom_control 2>/dev/null; true";

export async function measureMemory(scale: number): Promise<boolean> {
  let met = true;
  await onCluster([], async ({ home }) => {
    const env = { ...process.env, AMARRE_HOME: home.root, KUBECONFIG: home.kubeconfig };
    const run = (program: string, args: string[]) => promisify(execFile)(program, args, { env });
    const kubectl = (...args: string[]) => run(join(home.bin, "kubectl"), args);
    const pg = (...args: string[]) => run(process.execPath, [packagePath("dist/cli/amarre.js"), "pg", ...args]);
    const [
      [
        secret,
        {
          spec: { backup },
        },
      ],
      [first],
    ] = [example("backups.yaml"), example("first-database.yaml")];
    const base = { ...first, spec: { ...first.spec, backup, storage: { size: "6Gi" } } };
    const applying = kubectl("apply", "-f", "-");
    const items = [...example("quickstart.yaml").slice(0, 2), secret, base];
    applying.child.stdin?.end(JSON.stringify({ apiVersion: "v1", kind: "List", items }));
    await applying;
    await kubectl("wait", "cluster/base", "--for=condition=Ready", "--timeout=5m");

    async function watch(what: string, pod: string, work: Promise<unknown>): Promise<void> {
      const startedAt = performance.now();
      let [peakBytes, kills, done] = [0, 0, false];
      const working = work.finally(() => (done = true));
      const sampling = (async () => {
        for (let last = false; !last; await sleep(1000)) {
          last = done;
          // The pod may have yet to start.
          const { stdout } = await kubectl("exec", pod, "-c", "postgres", "--", "sh", "-c", readMemory).catch(() => ({
            stdout: "",
          }));
          const field = (name: string): number => Number(new RegExp(`^${name} (\\d+)`, "m").exec(stdout)?.[1] ?? 0);
          peakBytes = Math.max(peakBytes, field("anon") + field("rss") + field("shmem"));
          kills = Math.max(kills, field("oom_kill"));
        }
      })();
      await Promise.all([working, sampling]);
      const restarts = (await kubectl("get", "pod", pod, "-o", "jsonpath={.status.containerStatuses[0].restartCount}"))
        .stdout;
      met &&= peakBytes > 0 && kills === 0 && restarts === "0";
      const tookSeconds = Math.round((performance.now() - startedAt) / 1000);
      console.log(
        `${what}: ${tookSeconds} s, peak ${Math.round(peakBytes / 2 ** 20)} MiB of ${first.spec.resources.limits.memory}, ${kills} killed, ${restarts} restarts`,
      );
    }
    await watch(
      "Loading, with WAL archiving",
      "base-1",
      kubectl("exec", "base-1", "-c", "postgres", "--", "pgbench", "-iq", `--scale=${scale}`, "app"),
    );
    await watch("Base backup, gzip", "base-1", pg("backup", "base"));
    await kubectl(
      "patch",
      "cluster/base",
      "--type=merge",
      "-p",
      '{"spec":{"backup":{"barmanObjectStore":{"data":{"compression":null}}}}}',
    );
    await watch("Base backup, uncompressed", "base-1", pg("backup", "base"));
    await watch("Restore", "copy-1", pg("restore", "base", "copy"));
  });
  return met;
}
