import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";

/** A path inside the installed package, whether this code runs from `src/` or from a bundle in `dist/`. */
export function packagePath(...parts: readonly string[]): string {
  let directory = dirname(fileURLToPath(import.meta.url));
  while (!existsSync(join(directory, "package.json"))) {
    if (directory === dirname(directory))
      throw new Error("Amarre's package.json is missing; install the package again");
    directory = dirname(directory);
  }
  return join(directory, ...parts);
}
