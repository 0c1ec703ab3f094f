import { remembered } from "../collections.ts";
import type { Host, Ledger, Pod } from "../constraints/ledger.ts";
import type { PodClass } from "../constraints/pod-classes.ts";
import type { Offer } from "../offers/profiles.ts";
import { drain } from "./trial.ts";

/** Where a pod ended up, in a form that outlives a roll back. */
export interface Placement {
  readonly pod: Pod;
  readonly podClass: PodClass;
  readonly host: Host;
  /** Set when the host was launched after the mark, and so must be launched again. */
  readonly offer: Offer | undefined;
}

/** Launch, then place, then remove. */
export interface Stage {
  readonly launched: readonly Host[];
  readonly placed: readonly Pick<Placement, "pod" | "host">[];
  readonly removed: readonly Host[];
}

/** In the order in which they were made. `old` holds the hosts from before the mark. */
export function placementsOf(pods: readonly Pod[], old: ReadonlySet<Host>): Placement[] {
  return pods
    .toSorted((a, b) => a.sequence - b.sequence)
    .flatMap((pod) => {
      const { host, podClass } = pod;
      return host ? [{ pod, podClass, host, offer: old.has(host) ? undefined : host.offer }] : [];
    });
}

/** Makes placements again after a roll back, launching each host when it is first needed. */
export class Replay {
  readonly #ledger: Ledger;
  readonly #hosts = new Map<Host, Host>();
  #launched: Host[] = [];
  #placed: Pick<Placement, "pod" | "host">[] = [];
  #removed: Host[] = [];
  #departures: (() => void)[] = [];

  constructor(ledger: Ledger) {
    this.#ledger = ledger;
  }

  remove(hosts: readonly Host[]): void {
    this.#departures.push(drain(this.#ledger, hosts));
    this.#removed.push(...hosts);
  }

  /** For placements that were valid in this order. */
  repeat(placements: readonly Placement[]): void {
    for (const placement of placements) this.#place(placement, this.#hostOf(placement));
  }

  /** Makes those that the ledger accepts in any order, and returns the others. */
  retry(placements: readonly Placement[]): Placement[] {
    const ledger = this.#ledger;
    const mayHost = ({ host, offer }: Placement) => !offer || this.#hosts.has(host) || ledger.mayLaunch(offer);
    for (const placement of placements) if (mayHost(placement)) this.#hostOf(placement);
    let left = [...placements];
    for (let before = Infinity; left.length > 0 && left.length < before; ) {
      before = left.length;
      left = left.filter((placement) => {
        const host = mayHost(placement) ? this.#hostOf(placement) : undefined;
        if (!host || !ledger.accepts(placement.podClass, host)) return true;
        this.#place(placement, host);
        return false;
      });
    }
    return left;
  }

  endStage(): Stage {
    for (const depart of this.#departures) depart();
    const stage = { launched: this.#launched, placed: this.#placed, removed: this.#removed };
    [this.#launched, this.#placed, this.#removed, this.#departures] = [[], [], [], []];
    return stage;
  }

  #hostOf({ host, offer }: Placement): Host {
    if (!offer) return host;
    return remembered(this.#hosts, host, () => {
      const launched = this.#ledger.launch(offer);
      this.#launched.push(launched);
      return launched;
    });
  }

  #place({ pod, podClass }: Placement, host: Host): void {
    this.#ledger.place(pod, podClass, host);
    this.#placed.push({ pod, host });
  }
}
