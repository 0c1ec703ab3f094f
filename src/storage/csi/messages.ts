/** The fields that the plugin reads or writes, numbered as CSI 1 and the kubelet's plugin registration number them. */
import protobuf from "protobufjs/light.js";

type Field = readonly [id: number, type: string, rule?: "repeated"];
const message = (fields: Readonly<Record<string, Field>>): protobuf.IType => ({
  fields: Object.fromEntries(
    Object.entries(fields).map(([name, [id, type, rule]]) => [name, { id, type, ...(rule && { rule }) }]),
  ),
});

const messages = {
  Empty: message({}),
  Registration: message({
    type: [1, "string"],
    name: [2, "string"],
    endpoint: [3, "string"],
    versions: [4, "string", "repeated"],
  }),
  RegistrationOutcome: message({ registered: [1, "bool"], error: [2, "string"] }),
  Identity: message({ name: [1, "string"], version: [2, "string"] }),
  NodeInfo: message({ nodeId: [1, "string"] }),
  NodeCapabilities: message({ capabilities: [1, "NodeCapability", "repeated"] }),
  NodeCapability: message({ rpc: [1, "Choice"] }),
  Choice: message({ value: [1, "int32"] }),
  Capability: message({ block: [1, "Empty"], mount: [2, "Filesystem"], accessMode: [3, "Choice"] }),
  Filesystem: message({ fsType: [1, "string"], mountFlags: [2, "string", "repeated"] }),
  Stage: message({ volumeId: [1, "string"], stagingTargetPath: [3, "string"], volumeCapability: [4, "Capability"] }),
  Unstage: message({ volumeId: [1, "string"], stagingTargetPath: [2, "string"] }),
  Publish: message({
    volumeId: [1, "string"],
    stagingTargetPath: [3, "string"],
    targetPath: [4, "string"],
    volumeCapability: [5, "Capability"],
    readonly: [6, "bool"],
  }),
  Unpublish: message({ volumeId: [1, "string"], targetPath: [2, "string"] }),
  StatsQuery: message({ volumeId: [1, "string"], volumePath: [2, "string"] }),
  Stats: message({ usage: [1, "Usage", "repeated"] }),
  Usage: message({ available: [1, "int64"], total: [2, "int64"], used: [3, "int64"], unit: [4, "int32"] }),
};
const root = protobuf.Root.fromJSON({ nested: messages });

export const nodeCapabilities = { stageAndUnstage: 1, volumeStats: 2 } as const;
export const accessModes = { writer: 1, reader: 2, singleWriter: 6, multiWriter: 7 } as const;
export const units = { bytes: 1, inodes: 2 } as const;

function codec(name: keyof typeof messages) {
  const type = root.lookupType(name);
  return {
    encode: (value: object): Buffer => Buffer.from(type.encode(type.fromObject(value)).finish()),
    decode: (bytes: Buffer): unknown => type.toObject(type.decode(bytes), { longs: Number, defaults: true }),
  };
}

const method = (path: string, request: keyof typeof messages, response: keyof typeof messages) => ({
  path,
  request: codec(request),
  response: codec(response),
});

export const methods = {
  getRegistration: method("/pluginregistration.Registration/GetInfo", "Empty", "Registration"),
  notifyRegistration: method(
    "/pluginregistration.Registration/NotifyRegistrationStatus",
    "RegistrationOutcome",
    "Empty",
  ),
  getIdentity: method("/csi.v1.Identity/GetPluginInfo", "Empty", "Identity"),
  getPluginCapabilities: method("/csi.v1.Identity/GetPluginCapabilities", "Empty", "Empty"),
  probe: method("/csi.v1.Identity/Probe", "Empty", "Empty"),
  getNodeInfo: method("/csi.v1.Node/NodeGetInfo", "Empty", "NodeInfo"),
  getNodeCapabilities: method("/csi.v1.Node/NodeGetCapabilities", "Empty", "NodeCapabilities"),
  stage: method("/csi.v1.Node/NodeStageVolume", "Stage", "Empty"),
  unstage: method("/csi.v1.Node/NodeUnstageVolume", "Unstage", "Empty"),
  publish: method("/csi.v1.Node/NodePublishVolume", "Publish", "Empty"),
  unpublish: method("/csi.v1.Node/NodeUnpublishVolume", "Unpublish", "Empty"),
  getStats: method("/csi.v1.Node/NodeGetVolumeStats", "StatsQuery", "Stats"),
};
export type MethodName = keyof typeof methods;
