import { Command } from "commander";

export const downCommand = new Command("down")
  .description("Remove the embedded cluster, with its nodes and their data")
  .action(async () => {
    const [{ down }, { findHome }] = await Promise.all([import("../lab/down.ts"), import("../lab/home.ts")]);
    const home = findHome();
    const removed = await down(home, console.error);
    console.error(removed ? `Removed the cluster in ${home.root}` : `There is no cluster in ${home.root}`);
  });
