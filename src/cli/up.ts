import { Command } from "commander";

export const upCommand = new Command("up")
  .description("Start the embedded cluster, with Amarre installed")
  .option("--simulated", "use nodes that run no container, and need no root")
  .option("--egress", "let nodes pull images from outside the cluster")
  .option("--kubernetes-version <version>", "of a new cluster: 1.33, or 1.34 (the default)")
  .addHelpText("after", "\nThe cluster lives in AMARRE_HOME (default: ~/.local/state/amarre).")
  .action(async (flags: { simulated?: boolean; egress?: boolean; kubernetesVersion?: string }) => {
    const [{ up }, { asTyped, findHome }] = await Promise.all([import("../lab/up.ts"), import("../lab/home.ts")]);
    const home = findHome();
    await up(home, { ...flags, onProgress: console.error });
    console.error(`The cluster is up. Point kubectl at it with: eval "$(${asTyped(home, "env")})"`);
  });
