import { z } from "zod";
import type { ObjectOf } from "../kube/kind.ts";
import { resource } from "../sdk/resource.ts";

/** What the definitions of all node classes share. */
export const nodeClassTraits = {
  scope: "Cluster",
  categories: ["karpenter"],
  conditions: ["Ready"],
  columns: [
    { name: "Ready", type: "string", jsonPath: '.status.conditions[?(@.type=="Ready")].status' },
    { name: "Age", type: "date", jsonPath: ".metadata.creationTimestamp" },
  ],
} as const;

export const LocalNodeClass = resource("amarre.dev/v1", "LocalNodeClass", {
  ...nodeClassTraits,
  description: "Machines of the embedded cluster, with the names, sizes and prices of EC2's instance types.",
  spec: z.strictObject({}).prefault({}),
});
export type LocalNodeClass = ObjectOf<typeof LocalNodeClass>;
