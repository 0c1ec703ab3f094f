import { InvalidArgumentError } from "commander";
import { Client } from "../src/kube/client.ts";
import { Namespace } from "../src/kube/generated/core.ts";
import { Drill } from "../test/drill.fixture.ts";
import { startSharedLab } from "../test/shared-lab.fixture.ts";

export function positive(text: string): number {
  if (!/^[1-9]\d{0,8}$/.test(text)) throw new InvalidArgumentError("expected a whole number above zero");
  return Number(text);
}

/** Runs on an embedded cluster of its own, or on that of `AMARRE_E2E_HOME`. A failure prints the last logs. */
export async function withDrill(name: string, use: (drill: Drill) => Promise<void>): Promise<void> {
  const { lab, teardown } = await startSharedLab();
  try {
    const client = await Client.connect({ kubeconfig: lab.home.kubeconfig });
    const namespace = `${name}-${crypto.randomUUID().slice(0, 8)}`;
    await client.create(Namespace, { metadata: { name: namespace } });
    const drill = new Drill(lab, client, { namespace, name });
    try {
      await use(drill);
    } catch (error) {
      console.error(await drill.logs(Date.now() - 300_000).catch(String));
      console.error(await lab.kubectl(["get", "nodes,pods,clusters", "--all-namespaces", "-o", "wide"]));
      throw error;
    } finally {
      await client.delete(Namespace, { name: namespace });
      client.close();
    }
  } finally {
    await teardown();
  }
}
