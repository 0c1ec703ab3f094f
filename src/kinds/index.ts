export { AKSNodeClass } from "./aks-node-class.ts";
export { Cluster } from "./cluster.ts";
export { EC2NodeClass } from "./ec2-node-class.ts";
export { LocalNodeClass } from "./local-node-class.ts";
export { NodeClaim } from "./node-claim.ts";
export { NodeOverlay } from "./node-overlay.ts";
export { NodePool } from "./node-pool.ts";
