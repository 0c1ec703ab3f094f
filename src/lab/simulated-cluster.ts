import type { Home } from "./home.ts";
import type { MachineApiAccess } from "./state.ts";

export async function serveSimulatedCluster(_home: Home, _port: number): Promise<MachineApiAccess> {
  throw new Error("this build has no simulated nodes");
}
