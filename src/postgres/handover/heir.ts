import type { Change } from "../controller/changes.ts";
import type { Instance, Observed } from "../controller/observed.ts";
import { nameOf, revised } from "../protocol/authority.ts";
import { staying } from "../protocol/membership.ts";
import { isLeaving, requestFor, type Scene, siteIn } from "./scene.ts";

/** A switchover that the operator wants. */
export interface Switchover {
  readonly heir: Instance;
  readonly why: string;
  /** It overrides one that a person has asked for. */
  readonly urgent?: boolean;
}

/**
 * The standby that is best placed to be the primary: not on a node that is leaving, then off spot, then not cordoned,
 * then the newest, whose node is the least likely to go next. Only against a deadline will a leaving node do, if it has
 * no deadline itself.
 */
export function heirOf(scene: Scene, { urgent = false } = {}): Instance | undefined {
  const { record, instances } = scene;
  const fit = staying(record, instances).filter((instance) => {
    if (!instance.healthy || !record.enabled.voters.includes(instance.id)) return false;
    if (!isLeaving(scene, instance)) return true;
    const { node } = siteIn(scene, instance);
    return urgent && !scene.requests.some((request) => request.node === node && request.deadlineMs !== undefined);
  });
  const rank = (instance: Instance): number => {
    const { spot, cordoned } = siteIn(scene, instance);
    const faults = [requestFor(scene, instance) !== undefined, isLeaving(scene, instance), spot, cordoned];
    return faults.reduce((sum, fault) => sum * 2 + Number(fault), 0);
  };
  // The primary may already be stopping for the one that was chosen.
  const chosen = fit.find(({ id }) => id === record.successor && id === record.operatorsChoice);
  return chosen ?? fit.toSorted((one, other) => rank(one) - rank(other) || other.serial - one.serial)[0];
}

/** Asks for the switchover, and takes back one that is no longer wanted, which would else strike at some later moment. */
export function steerSwitchover({ record, instances }: Observed, wanted: Switchover | undefined): Change | undefined {
  const { successor, operatorsChoice } = record;
  if (record.election) return undefined;
  const ours = successor !== undefined && successor === operatorsChoice;
  const serves = instances.some(({ id, healthy }) => id === record.primary && healthy);
  if (wanted && serves && wanted.heir.id !== successor && (successor === undefined || ours || wanted.urgent)) {
    const { id, name } = wanted.heir;
    const why = `${name} takes over from ${nameOf(record, record.primary)}, ${wanted.why}`;
    return { do: "record", record: revised(record, { successor: id, operatorsChoice: id }), why };
  }
  if (operatorsChoice === undefined || (ours && wanted)) return undefined;
  if (!ours) return { do: "record", record: revised(record, { operatorsChoice: undefined }) };
  const why = `the switchover to ${nameOf(record, successor)} is called off`;
  return { do: "record", record: revised(record, { successor: undefined, operatorsChoice: undefined }), why };
}
