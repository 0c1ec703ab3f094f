import { join, resolve } from "node:path";
import { z } from "zod";
import type { Mounts } from "../disk/mounts.ts";
import { driverName } from "../driver.ts";
import { unsupportedMountOption } from "../mount-options.ts";
import { accessModes, nodeCapabilities, units } from "./messages.ts";
import { type Handlers, serve } from "./server.ts";

export interface PluginOptions {
  /** The default is the local driver. */
  readonly driver?: string;
  readonly nodeName: string;
  readonly version: string;
  readonly kubeletFolder: string;
  readonly mounts: Mounts;
  readonly warn: (message: string) => void;
  /** Told of each attempt by the kubelet to register the driver, with its reason when it failed. */
  readonly onRegistration: (failure: string | undefined) => void;
}

const capability = z.object(
  {
    block: z.null("raw block volumes are not supported").optional(),
    mount: z.object(
      {
        fsType: z.enum(["", "xfs"], "only xfs is supported"),
        mountFlags: z.array(z.string()).superRefine((flags, context) => {
          const option = unsupportedMountOption(flags);
          if (option !== undefined) context.addIssue(`${JSON.stringify(option)} is not a supported mount option`);
        }),
      },
      "is required",
    ),
    accessMode: z.object({ value: z.enum(accessModes, "a local volume serves one node") }, "is required"),
  },
  "is required",
);

function requestSchemas(kubeletFolder: string) {
  // A mount anywhere else would stay inside the plugin's container, unseen by the pod.
  const path = z
    .string()
    .refine((text) => text.startsWith(`${kubeletFolder}/`) && resolve(text) === text && !text.includes("\0"), {
      error: `must be a plain path under ${kubeletFolder}`,
    });
  const volume = z.object({ volumeId: z.string() });
  const stage = volume.extend({ stagingTargetPath: path, volumeCapability: capability });
  return {
    outcome: z.object({ registered: z.boolean(), error: z.string() }),
    stage,
    unstage: volume.extend({ stagingTargetPath: path }),
    publish: stage.extend({ targetPath: path, readonly: z.boolean() }),
    unpublish: volume.extend({ targetPath: path }),
    stats: volume.extend({ volumePath: path }),
  };
}

/** Where the kubelet looks for plugins. Registration and CSI share the one socket. */
export const socketPath = (kubeletFolder: string, driver = driverName): string =>
  join(kubeletFolder, "plugins_registry", `${driver}.sock`);

/** Serves the kubelet: plugin registration, and CSI's Identity and Node services. Gives the function that stops it. */
export function startPlugin(options: PluginOptions): Promise<() => Promise<void>> {
  const { driver = driverName, nodeName, version, kubeletFolder, mounts, warn, onRegistration } = options;
  const socket = socketPath(kubeletFolder, driver);
  const schemas = requestSchemas(kubeletFolder);
  const handlers: Handlers = {
    getRegistration: async () => ({ type: "CSIPlugin", name: driver, endpoint: socket, versions: ["1.0.0"] }),
    async notifyRegistration(request) {
      const { registered, error } = schemas.outcome.parse(request);
      onRegistration(registered ? undefined : error);
    },
    getIdentity: async () => ({ name: driver, version }),
    getPluginCapabilities: async () => ({}),
    probe: async () => ({}),
    getNodeInfo: async () => ({ nodeId: nodeName }),
    getNodeCapabilities: async () => ({
      capabilities: Object.values(nodeCapabilities).map((value) => ({ rpc: { value } })),
    }),
    async stage(request) {
      const { volumeId, stagingTargetPath, volumeCapability } = schemas.stage.parse(request);
      await mounts.stage(volumeId, stagingTargetPath, volumeCapability.mount.mountFlags);
    },
    async unstage(request) {
      const { volumeId, stagingTargetPath } = schemas.unstage.parse(request);
      await mounts.unstage(volumeId, stagingTargetPath);
    },
    async publish(request) {
      const { volumeId, stagingTargetPath, targetPath, volumeCapability, readonly } = schemas.publish.parse(request);
      const readOnly = readonly || volumeCapability.accessMode.value === accessModes.reader;
      await mounts.publish(volumeId, stagingTargetPath, targetPath, readOnly);
    },
    async unpublish(request) {
      const { volumeId, targetPath } = schemas.unpublish.parse(request);
      await mounts.unpublish(volumeId, targetPath);
    },
    async getStats(request) {
      const { volumeId, volumePath } = schemas.stats.parse(request);
      const { bytes, inodes } = await mounts.usage(volumeId, volumePath);
      return {
        usage: [
          { ...bytes, unit: units.bytes },
          { ...inodes, unit: units.inodes },
        ],
      };
    },
  };
  return serve(socket, handlers, warn);
}
