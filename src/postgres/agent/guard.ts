import { messageOf } from "../../kube/errors.ts";
import { noQuorum } from "../protocol/authority.ts";
import { unconfirmedMs } from "../protocol/fence.ts";
import { timing } from "../protocol/timing.ts";
import type { Means } from "./actions.ts";
import { log, warner } from "./log.ts";
import type { Peers } from "./peers.ts";

const askAfterMs = 2000;

/**
 * Stops a writable server that can no longer show that its epoch is the newest.
 * It has a timer of its own, so that no slow step of the main loop can put it off.
 */
export function guardWrites({ env, store, instance }: Means, peers: Peers): void {
  const warn = warner();
  const inBackground = (call: Promise<void>): void =>
    void call.then(
      () => warn(undefined),
      (error: unknown) => warn(`cannot confirm its authority: ${messageOf(error)}`),
    );
  // A proof stays good when the members change, as when a first standby appears and has yet to be asked.
  let confirmedAt = -Infinity;
  setInterval(() => {
    const [{ running }, { current, vacancy }] = [instance, store];
    const { record } = current;
    const ageOf = (peer: string): number => peers.confirmationAgeMs(peer, record.epoch);
    // A deleted record may be put back once every other instance has since said that it knows no newer epoch.
    if (vacancy && record.primary === env.self && !record.election) {
      const vouchedMs = unconfirmedMs({ ...record, enabled: noQuorum }, env.self, Infinity, ageOf);
      if (vouchedMs < performance.now() - vacancy.since) inBackground(store.restore());
    }

    if (!running?.postmaster.running || running.writableEpoch === undefined) return;
    confirmedAt = Math.max(confirmedAt, performance.now() - unconfirmedMs(record, env.self, store.ageMs, ageOf));
    const ageMs = performance.now() - confirmedAt;
    const deposed = record.epoch > running.writableEpoch;
    if (deposed || ageMs >= timing.fenceMs) {
      const why = deposed ? "a newer epoch has begun" : "neither the API server nor its standbys answer";
      if (!running.postmaster.askedToStop) log("error", `it stops PostgreSQL at once, since ${why}`);
      void running.postmaster.stopImmediately();
    } else if (ageMs >= askAfterMs) inBackground(store.refresh());
  }, 250).unref();
}
