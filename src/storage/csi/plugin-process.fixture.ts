/** The plugin as a process of its own, which takes orders to create and erase from its parent instead of a cluster. */
import { messageOf } from "../../kube/errors.ts";
import { Mounts } from "../disk/mounts.ts";
import { type RunProgram, runProgram } from "../disk/program.ts";
import { DiskStore } from "../disk/store.ts";
import { startPlugin } from "./plugin.ts";

export type Order = ["create", string, number] | ["erase", string] | ["dieAfterPrograms", number];

const [kubeletFolder = "", dataFolder = ""] = process.argv.slice(2);
let programsLeft = Number.POSITIVE_INFINITY;
const run: RunProgram = async (program, args) => {
  const output = await runProgram(program, args);
  if (--programsLeft === 0) process.kill(process.pid, "SIGKILL");
  return output;
};
const store = await DiskStore.open(dataFolder, run);
const warn = (warning: string) => process.send?.({ warning });
await startPlugin({
  nodeName: "node-a",
  version: "1.2.3",
  kubeletFolder,
  mounts: new Mounts(store, warn),
  warn,
  onRegistration: (failure) => warn(`registration: ${failure ?? "done"}`),
});

async function obey(order: Order): Promise<unknown> {
  if (order[0] === "create") return store.create(order[1], order[2], "shop/orders");
  if (order[0] === "erase") return store.erase(order[1]);
  programsLeft = order[1];
}

process.on("message", ({ serial, order }: { serial: number; order: Order }) => {
  obey(order).then(
    (value) => process.send?.({ serial, value }),
    (error: unknown) => process.send?.({ serial, error: messageOf(error) }),
  );
});
process.on("disconnect", () => process.exit());
process.send?.({ serial: 0 });
