import { z } from "zod";
import { decode } from "./wire.ts";

/** On an instance's pod. Its agent rewrites it when something changes, and it goes with the pod. */
export const reportAnnotation = "amarre.dev/instance-report";

const report = z.object({
  version: z.literal(1),
  epoch: z.int(),
  /** `serving` and `streaming` are the two healthy states. */
  state: z.enum(["serving", "streaming", "copying", "busy", "stuck"]),
  why: z.string(),
  /** The digest of the settings that it last took up or refused. */
  settings: z.string().optional(),
  refusal: z.string().optional(),
  needsRestart: z.boolean(),
  /** What its volume holds, rounded up to a power of two so that it seldom changes. */
  dataBytes: z.number().optional(),
});
export type Report = z.output<typeof report>;

export function parseReport(text: string): Report {
  return decode("the agent's report", report, text);
}
