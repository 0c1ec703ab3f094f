import { z } from "zod";
import type { ObjectOf } from "../kube/kind.ts";
import { resource } from "../sdk/resource.ts";
import { intOrString, opaque } from "../sdk/schema.ts";
import { nodeClassTraits } from "./local-node-class.ts";

const percent = z.int().min(0).max(100);

const kubelet = z.strictObject({
  cpuManagerPolicy: z.enum(["none", "static"]),
  cpuCFSQuota: z.boolean(),
  cpuCFSQuotaPeriod: z.string(),
  imageGCHighThresholdPercent: percent,
  imageGCLowThresholdPercent: percent,
  topologyManagerPolicy: z.enum(["none", "best-effort", "restricted", "single-numa-node"]),
  allowedUnsafeSysctls: z.array(z.string()),
  containerLogMaxSize: intOrString(),
  containerLogMaxFiles: z.int().min(2),
  podPidsLimit: z.int(),
  failSwapOn: z.boolean(),
});

/** `security` and `localDNS` are left out, and so refused by name: they rule out sizes that the catalogue cannot tell apart. */
export const AKSNodeClass = resource("karpenter.azure.com/v1beta1", "AKSNodeClass", {
  ...nodeClassTraits,
  description: "The image, disk, network and kubelet settings of AKS nodes.",
  shortNames: ["aksnc", "aksncs"],
  spec: z
    .strictObject({
      imageFamily: z.enum(["Ubuntu", "Ubuntu2204", "Ubuntu2404", "AzureLinux"]),
      osDiskSizeGB: z.int().min(30).max(2048),
      maxPods: z.int().min(10).max(250),
      vnetSubnetID: z.string(),
      fipsMode: z.enum(["FIPS", "Disabled"]),
      tags: z.record(z.string(), z.string()),
      kubelet: kubelet.partial(),
      gpu: z.strictObject({ mode: z.enum(["Driver", "None"]) }).partial(),
      artifactStreaming: z.strictObject({ enabled: z.boolean() }).partial(),
      linuxOSConfig: opaque<object>(),
    })
    .partial()
    .prefault({}),
});
export type AKSNodeClass = ObjectOf<typeof AKSNodeClass>;
