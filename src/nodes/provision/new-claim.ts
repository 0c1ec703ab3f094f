import { randomInt } from "node:crypto";
import { setTimeout as sleep } from "node:timers/promises";
import { claimAnnotations, NodeClaim } from "../../kinds/node-claim.ts";
import { terminationFinalizer } from "../../kinds/node-labels.ts";
import type { NodePool } from "../../kinds/node-pool.ts";
import { ApiError } from "../../kube/errors.ts";
import type { Launch } from "../../planner/result.ts";
import { type Context, type DraftOf, isApiError, type Stored } from "../../sdk/index.ts";
import { toQuantities } from "../amounts.ts";
import { templateDigestOf } from "../lifecycle/digest.ts";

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
        [claimAnnotations.templateDigest]: templateDigestOf(pool),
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

/**
 * A create that got no answer may land at any later time, and a new plan would then buy the same node again. So it is
 * repeated under the same name, which can exist only once, until the API server says yes or no.
 */
export async function createClaim(
  draft: DraftOf<typeof NodeClaim>,
  { create, fetch, signal }: Pick<Context<never, typeof NodeClaim>, "create" | "fetch" | "signal">,
): Promise<Stored<NodeClaim>> {
  for (let unanswered = 0; ; unanswered++) {
    try {
      return await create(NodeClaim, draft);
    } catch (error) {
      const landed = unanswered > 0 && isApiError(error, 409) && (await fetch(NodeClaim, draft.metadata.name));
      if (landed) return landed;
      if (error instanceof ApiError && error.code < 500) throw error;
      await sleep(Math.min(250 * 2 ** unanswered, 5000), undefined, { signal });
    }
  }
}
