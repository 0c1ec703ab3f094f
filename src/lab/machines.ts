import type { Host, Machine } from "../providers/local/machine-api.ts";
import type { Faults } from "./faults.ts";

/**
 * What the machine API serves: real nodes, or simulated ones. The API keeps the list of machines, and never has two
 * calls for one name in flight.
 */
export interface Machines {
  readonly host: Host;
  readonly faults: Faults;
  /**
   * Switches a machine on; its Node registers afterwards. After a restart of the cluster this is called again for each
   * machine, whose Node and disks may then exist. Throws `NoRoom` when the host cannot carry it.
   */
  start(machine: Machine): Promise<void>;
  /** Resolves once the machine and its disks are gone, also when there was none. The Node object is left alone. */
  remove(name: string): Promise<void>;
  /**
   * Offers a version of Kubernetes to new machines, has `upgradeControlPlane` run, and only then restarts as that version
   * the kubelets of the machines that named none.
   */
  upgrade(version: string, upgradeControlPlane: () => Promise<void>): Promise<void>;
}

export class NoRoom extends Error {
  override readonly name = "NoRoom";
}
