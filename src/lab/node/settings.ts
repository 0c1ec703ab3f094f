/** What a node's programs are told. Pure. */
import type { Resources } from "../../catalog/instance-type.ts";
import { nodeLabels } from "../../kinds/node-labels.ts";
import type { Machine } from "../../providers/local/machine-api.ts";
import { sandboxImage } from "../images/built-in.ts";
import { addressOf, gateway, podRange, podRangeOf } from "../network.ts";
import { containerdSocket, hostsPath, type Service } from "./boot-script.ts";
import { kubernetesFolder, trustedAuthorities } from "./system.ts";

export const credentialPaths = {
  authority: "/etc/node/ca.crt",
  /** With `.crt` and `.key`. */
  serving: "/etc/node/kubelet",
  kubelet: "/etc/node/kubelet.kubeconfig",
  proxy: "/etc/node/kube-proxy.kubeconfig",
} as const;
const containerdConfig = "/etc/containerd/config.toml";
const kubeletConfig = "/etc/node/kubelet.json";
export const versionFile = "/etc/node/kubernetes-version";
/** A /24 holds no more. */
const mostPods = 250;

type TextFiles = Record<string, string>;

export function systemSettings(hostname: string, slot: number): TextFiles {
  const network = {
    cniVersion: "1.0.0",
    name: "pods",
    // Leases are kept in /run, so they go with the pods at a power cut.
    plugins: [
      {
        type: "ptp",
        ipam: { type: "host-local", dataDir: "/run/cni", subnet: podRangeOf(slot), routes: [{ dst: "0.0.0.0/0" }] },
      },
    ],
  };
  return {
    "/etc/passwd": "root:x:0:0::/:/bin/sh\n",
    "/etc/group": "root:x:0:\n",
    "/etc/hosts": `127.0.0.1 localhost\n${addressOf(slot)} ${hostname}\n`,
    "/etc/resolv.conf": `nameserver ${gateway}\n`,
    "/etc/os-release": 'ID=amarre\nPRETTY_NAME="Amarre lab"\n',
    // nft looks protocols up by name.
    "/etc/protocols": "icmp 1 ICMP\ntcp 6 TCP\nudp 17 UDP\nsctp 132 SCTP\n",
    "/etc/cni/net.d/10-pods.conflist": JSON.stringify(network),
    [containerdConfig]: `version = 2
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "${sandboxImage}"
# No pod outranks the user's own programs when memory runs out, and root may lack the right to make it so.
restrict_oom_score_adj = true
disable_apparmor = true
disable_hugetlb_controller = true
cni.bin_dir = "/usr/bin"
registry.config_path = "${hostsPath}"
`,
  };
}

export function containerdService(proxyUrl?: string): Service {
  const proxy = proxyUrl && { HTTPS_PROXY: proxyUrl, NO_PROXY: gateway };
  return {
    name: "containerd",
    args: ["--config", containerdConfig],
    env: { SSL_CERT_FILE: trustedAuthorities, ...proxy },
  };
}

/** `host` is what the kubelet will find. It reserves the difference, which leaves the machine's allocatable. */
export function kubeletSettings(machine: Machine, slot: number, host: Resources): TextFiles {
  const surplus = (name: string) =>
    Math.max(0, Math.floor((host[name] ?? 0) - (machine.allocatable[name] ?? Infinity)));
  const config = {
    apiVersion: "kubelet.config.k8s.io/v1beta1",
    kind: "KubeletConfiguration",
    address: addressOf(slot),
    providerID: machine.providerId,
    registerWithTaints: machine.taints,
    authentication: { x509: { clientCAFile: credentialPaths.authority } },
    tlsCertFile: `${credentialPaths.serving}.crt`,
    tlsPrivateKeyFile: `${credentialPaths.serving}.key`,
    containerRuntimeEndpoint: `unix://${containerdSocket}`,
    clusterDNS: [gateway],
    clusterDomain: "cluster.local",
    maxPods: Math.min(machine.allocatable.pods ?? 110, mostPods),
    systemReserved: {
      cpu: `${surplus("cpu")}m`,
      memory: `${surplus("memory")}`,
      "ephemeral-storage": `${surplus("ephemeral-storage")}`,
    },
    cgroupDriver: "cgroupfs",
    failCgroupV1: false,
    failSwapOn: false,
    oomScoreAdj: 0,
    makeIPTablesUtilChains: false,
    volumePluginDir: "/var/lib/kubelet/volume-plugins",
    // The disk and the memory that the kubelet sees are the host's: how full they are says nothing about this node.
    evictionHard: { "nodefs.available": "0%" },
    imageGCHighThresholdPercent: 100,
    serializeImagePulls: false,
    registryPullQPS: 0,
  };
  return { [kubeletConfig]: JSON.stringify(config, null, 2) };
}

export function kubernetesServices(machine: Machine, slot: number): Service[] {
  const flags = (values: Record<string, string | number>) =>
    Object.entries(values).map(([name, value]) => `--${name}=${value}`);
  const labels = Object.entries(machine.labels).filter(([key]) => kubeletMaySet(key));
  const kubelet = flags({
    config: kubeletConfig,
    kubeconfig: credentialPaths.kubelet,
    "node-ip": addressOf(slot),
    "node-labels": labels.map((label) => label.join("=")).join(","),
  });
  const proxy = flags({
    kubeconfig: credentialPaths.proxy,
    "proxy-mode": "nftables",
    "cluster-cidr": podRange,
    "nodeport-addresses": "primary",
    // Zero leaves the kernel's settings alone.
    "conntrack-max-per-core": 0,
    "conntrack-tcp-timeout-established": "0s",
    "conntrack-tcp-timeout-close-wait": "0s",
    "oom-score-adj": 0,
    // Otherwise it waits, with growing pauses, for the Node to have an address.
    "bind-address": addressOf(slot),
  });
  // The version is read at each start, so that a running node can be upgraded.
  const start = `echo $$ > "/run/$0.pid"; PATH="${kubernetesFolder}/$(cat ${versionFile}):$PATH"; exec "$0" "$@"`;
  return Object.entries({ kubelet, "kube-proxy": proxy }).map(([name, args]) => ({
    name,
    command: ["sh", "-c", start, name],
    args,
  }));
}

/** Run in a node, with a version as `$0`: has its kubelet and kube-proxy start again as that version. Pods run on. */
export const upgradeScript = `[ "$(cat ${versionFile})" = "$0" ] && exit
echo "$0" > ${versionFile}
kill $(cat /run/kubelet.pid /run/kube-proxy.pid) || true`;

const { zone, region, instanceType, arch, os, hostname } = nodeLabels;
const selfAssigned: readonly string[] = [zone, region, instanceType, arch, os, hostname];

/** A kubelet refuses to start with most labels of Kubernetes' own domains. */
export function kubeletMaySet(key: string): boolean {
  return selfAssigned.includes(key) || !/(^|\.)(kubernetes|k8s)\.io\//.test(key);
}
