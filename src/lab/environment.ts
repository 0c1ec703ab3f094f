import { existsSync } from "node:fs";
import { asTyped, type Home } from "./home.ts";
import { quoted } from "./shell.ts";

/** Lines for a POSIX shell's `eval`, which point kubectl at the cluster. */
export function exportLines(home: Home): string[] {
  if (!existsSync(home.kubeconfig))
    throw new Error(`there is no cluster in ${home.root}. Start one with: ${asTyped(home, "up")}`);
  return [`export KUBECONFIG=${quoted(home.kubeconfig)}`, `export PATH=${quoted(home.bin)}:"$PATH"`];
}
