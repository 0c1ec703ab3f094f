import { localDriver } from "../kinds/local-storage.ts";

export const driverName = localDriver;
/** The embedded cluster's stand-in for a cloud's disks: one node keeps the files, in a folder that all nodes see. */
export const zonalDriverName = "zonal.amarre.dev";
export const isOurDriver = (name: string | undefined): boolean => name === driverName || name === zonalDriverName;
/** The parameter of a zonal class that names that node. */
export const keeperParameter = "keeper";
export const defaultClassName = "amarre-local";
/** Names the DaemonSet and its ServiceAccount. */
export const pluginName = "amarre-storage-node";

/** Folders of the node, which the plugin's container sees under the same paths. */
export const kubeletFolder = "/var/lib/kubelet";
export const dataFolder = "/var/lib/amarre";
export const zonalFolder = "/var/lib/amarre-zonal";

/** The environment variable that tells the plugin which node it serves. */
export const nodeNameVariable = "NODE_NAME";
/** Set where there are zonal disks. It names the node that keeps them. */
export const keeperVariable = "ZONAL_KEEPER";
/** The label by which a plugin watches only its own node's LocalVolumes. Its value is the `nodeDigest`. */
export const nodeLabel = `${driverName}/node`;
