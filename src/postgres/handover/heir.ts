import type { Change, Switchover } from "../controller/intent.ts";
import type { Instance, Observed } from "../controller/observed.ts";
import { type Authority, nameOf, revised } from "../protocol/authority.ts";
import { staying } from "../protocol/membership.ts";
import { isLeaving, requestFor, type Scene, siteIn } from "./scene.ts";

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

/** Whether the primary has been asked to hand over, and by the operator. */
export function hasBegun({ successor, operatorsChoice }: Authority): boolean {
  return successor !== undefined && successor === operatorsChoice;
}

/** Asks for the switchover, and takes back one that is no longer wanted, which would else strike at some later moment. */
export function steerSwitchover({ record, instances }: Observed, wanted: Switchover | undefined): Change | undefined {
  const { successor, operatorsChoice } = record;
  // A primary that has stopped for a successor would only start again if the request were taken back.
  if (record.election || !instances.some(({ id, healthy }) => id === record.primary && healthy)) return undefined;
  const ours = hasBegun(record);
  if (wanted && wanted.heir.id !== successor && (successor === undefined || ours || wanted.urgent)) {
    const { id, name } = wanted.heir;
    const why = `${name} takes over from ${nameOf(record, record.primary)}, ${wanted.why}`;
    return {
      do: "record",
      record: revised(record, { successor: id, operatorsChoice: id, switchedFor: wanted.forSettings }),
      why,
    };
  }
  if (operatorsChoice === undefined || (ours && wanted)) return undefined;
  if (!ours || successor === undefined)
    return { do: "record", record: revised(record, { operatorsChoice: undefined }) };
  const why = `the switchover to ${nameOf(record, successor)} is called off`;
  return { do: "record", record: revised(record, { successor: undefined, operatorsChoice: undefined }), why };
}
