import { randomInt } from "node:crypto";
import { claimAnnotations, type NodeClaim } from "../../kinds/node-claim.ts";
import { terminationFinalizer } from "../../kinds/node-labels.ts";
import type { NodePool } from "../../kinds/node-pool.ts";
import type { Launch } from "../../planner/result.ts";
import type { DraftOf, Stored } from "../../sdk/index.ts";
import { toQuantities } from "../amounts.ts";

/** Kubernetes' own letters for generated names: no vowels, so no words. */
const letters = "bcdfghjklmnpqrstvwxz2456789";

export function newClaim(launch: Launch, pool: Stored<NodePool>): DraftOf<typeof NodeClaim> {
  const { apiVersion, kind, metadata, spec } = pool;
  const suffix = Array.from({ length: 5 }, () => letters[randomInt(letters.length)]).join("");
  return {
    metadata: {
      // It becomes a host name, which has at most 63 characters.
      name: `${metadata.name.slice(0, 57).replace(/[.-]+$/, "")}-${suffix}`,
      labels: launch.labels,
      annotations: {
        ...spec.template.metadata?.annotations,
        [claimAnnotations.hourlyPrice]: String(launch.hourlyPrice),
        [claimAnnotations.plannedPods]: JSON.stringify(launch.pods),
      },
      finalizers: [terminationFinalizer],
      ownerReferences: [{ apiVersion, kind, name: metadata.name, uid: metadata.uid, controller: true }],
    },
    spec: {
      ...spec.template.spec,
      requirements: launch.requirements,
      resources: { requests: toQuantities(launch.requests) },
    },
  };
}
