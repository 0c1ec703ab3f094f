import { Command } from "commander";

export const envCommand = new Command("env")
  .description('Print the lines that point kubectl at the embedded cluster: eval "$(amarre env)"')
  .action(async () => {
    const [{ exportLines }, { findHome }] = await Promise.all([
      import("../lab/environment.ts"),
      import("../lab/home.ts"),
    ]);
    console.log((await exportLines(findHome(), console.error)).join("\n"));
  });
