/** What a Cluster's agents have yet to take up. */
import { isDeepStrictEqual } from "node:util";
import type { Pod } from "../../kube/generated/core.ts";
import { digestOf } from "../controller/digest.ts";
import { isReady, reportOf } from "../controller/observed.ts";
import type { Orders, Tls } from "./declaration.ts";
import { accessReportOf } from "./reports.ts";
import { faultsOf } from "./status.ts";

/** A ready instance that is not yet on these certificates. One that is not ready takes them up when it can. */
export function laggard(pods: readonly Pod[], tls: Tls): Pod | undefined {
  const digest = digestOf(tls);
  return pods.find((pod) => isReady(pod) && (accessReportOf(pod)?.tls ?? digest) !== digest);
}

export function certificateWait(pods: readonly Pod[], tls: Tls, wanted = tls): string | undefined {
  const name = laggard(pods, tls)?.metadata.name;
  if (name) return `${name} has yet to take up its certificates`;
  return isDeepStrictEqual(tls, wanted) ? undefined : "the instances are changing their certificates";
}

/** A declared role that PostgreSQL refuses is in `managedRolesStatus`, and does not make the Cluster unhealthy. */
export function roleWait(primary: Pod | undefined, { roles }: Orders): string | undefined {
  if (!primary || !reportOf(primary)) return "it waits for a primary";
  const report = accessReportOf(primary);
  // An agent from before an upgrade may have no such report, and is about to be replaced.
  if (!report) return undefined;
  for (const order of roles.filter(({ holder }) => !holder)) {
    if (!report.outcomes[order.digest]) return `${primary.metadata.name} has yet to take up the role ${order.name}`;
    const [fault] = order.attributes ? [] : faultsOf(order, report);
    if (fault) return `the password of ${order.name} cannot be set: ${fault}`;
  }
  return undefined;
}
