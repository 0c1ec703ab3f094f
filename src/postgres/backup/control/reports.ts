import type { Cluster } from "../../../kinds/cluster.ts";
import { clusterLabels } from "../../../kinds/cluster-names.ts";
import { Pod } from "../../../kube/generated/core.ts";
import { controllerOf } from "../../../kube/kind.ts";
import type { Context, Stored } from "../../../sdk/index.ts";
import { remembered } from "../../access/reports.ts";

import { type DataReport, dataReportAnnotation, parseDataReport } from "../contract.ts";

export const dataReportOf = remembered(
  ({ metadata }: Pod): DataReport => parseDataReport(metadata.annotations?.[dataReportAnnotation] ?? ""),
);

export function podsOf(cluster: Stored<Cluster>, { list }: Pick<Context<typeof Pod>, "list">): Stored<Pod>[] {
  const labels = { [clusterLabels.cluster]: cluster.metadata.name };
  return list(Pod, { labels }).filter(({ metadata }) => controllerOf(metadata)?.uid === cluster.metadata.uid);
}
