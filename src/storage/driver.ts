export const driverName = "local.amarre.dev";
export const defaultClassName = "amarre-local";
/** Names the DaemonSet and its ServiceAccount. */
export const pluginName = "amarre-storage-node";

/** Folders of the node, which the plugin's container sees under the same paths. */
export const kubeletFolder = "/var/lib/kubelet";
export const dataFolder = "/var/lib/amarre";

/** The environment variable that tells the plugin which node it serves. */
export const nodeNameVariable = "NODE_NAME";
/** The label by which a plugin watches only its own node's LocalVolumes. Its value is the `nodeDigest`. */
export const nodeLabel = `${driverName}/node`;
