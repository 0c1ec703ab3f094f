import { z } from "zod";
import { keyReference } from "./cluster-fields.ts";

/** Prometheus Operator's RelabelConfig. */
const relabeling = z.strictObject({
  action: z.string().optional(),
  modulus: z.int().optional(),
  regex: z.string().optional(),
  replacement: z.string().optional(),
  separator: z.string().optional(),
  sourceLabels: z.array(z.string()).optional(),
  targetLabel: z.string().optional(),
});

/** How a pod's metrics are reached, for Clusters and Poolers alike. */
export const scraping = z.strictObject({
  enablePodMonitor: z.boolean().optional(),
  podMonitorMetricRelabelings: z.array(relabeling).max(100).optional(),
  podMonitorRelabelings: z.array(relabeling).max(100).optional(),
  tls: z.strictObject({ enabled: z.boolean().optional() }).optional(),
});

const monitoring = scraping.extend({
  disableDefaultQueries: z.boolean().optional(),
  customQueriesConfigMap: z.array(keyReference).max(20).optional(),
  customQueriesSecret: z.array(keyReference).max(20).optional(),
  metricsQueriesTTL: z
    .string()
    .max(32)
    .regex(/^(0|([0-9]+(\.[0-9]+)?(ms|s|m|h))+)$/, "expected a duration such as 30s")
    .optional(),
});

/** Metrics: fields of `spec`. */
export const monitoringFields = { monitoring: monitoring.optional() };
