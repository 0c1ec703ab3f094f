import { join } from "node:path";
import type { Home } from "../home.ts";

export const nodeDisk = (home: Home, name: string): string => join(home.nodes, name, "disk");

/** A machine's name has no underscore, so this cannot clash with one. */
export const zonalDisks = (home: Home): string => join(home.nodes, "_zonal");
