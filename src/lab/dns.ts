import { writeFile } from "node:fs/promises";
import { join } from "node:path";
import type { ControlPlane } from "../control-plane/servers.ts";
import { findProgram } from "../control-plane/toolchain.ts";
import type { Client } from "../kube/client.ts";
import { ClusterRole, ClusterRoleBinding } from "../kube/generated/rbac.ts";
import type { Home } from "./home.ts";
import { keepChild } from "./keep-running.ts";
import { gateway, ports } from "./network.ts";

const user = "amarre:coredns";

/** A name outside the cluster does not exist, so that asking for one fails at once. */
const corefile = `cluster.local in-addr.arpa {
  bind ${gateway}
  errors
  ready 127.0.0.1:${ports.dnsReady}
  kubernetes {
    kubeconfig coredns.kubeconfig amarre
    pods insecure
  }
}
. {
  bind ${gateway}
  template ANY ANY {
    rcode NXDOMAIN
  }
}
`;

/** Runs CoreDNS on the gateway's address, and resolves once it knows the cluster's Services. */
export async function serveDns(home: Home, plane: ControlPlane, client: Client): Promise<void> {
  const metadata = { name: user };
  const verbs = ["list", "watch"];
  const rules = [
    { apiGroups: [""], resources: ["endpoints", "namespaces", "services"], verbs },
    { apiGroups: ["discovery.k8s.io"], resources: ["endpointslices"], verbs },
  ];
  const apiGroup = "rbac.authorization.k8s.io";
  await client.apply(ClusterRole, { metadata, rules });
  await client.apply(ClusterRoleBinding, {
    metadata,
    roleRef: { apiGroup, kind: "ClusterRole", name: user },
    subjects: [{ apiGroup, kind: "User", name: user }],
  });
  await plane.writeKubeconfig(join(home.controlPlane, "coredns.kubeconfig"), { user });
  await writeFile(join(home.controlPlane, "Corefile"), corefile);
  const server = await keepChild({
    name: "coredns",
    program: await findProgram("coredns"),
    args: ["-conf", "Corefile"],
    cwd: home.controlPlane,
    logFile: join(home.logs, "coredns.log"),
  });
  await server.waitUntil("ready", async () => (await fetch(`http://127.0.0.1:${ports.dnsReady}/ready`)).ok);
}
