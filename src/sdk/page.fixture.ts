import type { Client } from "../kube/client.ts";
import { ConfigMap, Event } from "../kube/generated/core.ts";
import type { DraftOf } from "../kube/kind.ts";
import { eventually } from "../testing/eventually.ts";
import { only, resource, z } from "./index.ts";
import { newNamespace } from "./operator.fixture.ts";

export const Page = resource("test.amarre.dev/v1", "Page", {
  spec: z.object({ text: z.string().default("hello"), note: z.string().optional() }),
  status: z.object({ seen: z.string(), names: z.array(z.string()) }),
  conditions: ["Ready"],
});

/** A namespace with one Page in it. */
export async function newPage(admin: Client, spec: DraftOf<typeof Page>["spec"] = {}) {
  const namespace = await newNamespace(admin);
  const key = { name: "home", namespace };
  const page = await admin.create(Page, { metadata: key, spec });
  const status = async () => (await admin.get(Page, key))?.status;
  return {
    namespace,
    key,
    page,
    status,
    OwnPage: only(Page, { namespace }),
    seen: (value: string) => eventually(`the status to say "${value}"`, async () => (await status())?.seen === value),
    text: (value: string) =>
      eventually(
        `the ConfigMap to say "${value}"`,
        async () => (await admin.get(ConfigMap, key))?.data?.text === value,
      ),
    events: (reason: string) => admin.list(Event, { namespace, fieldSelector: `reason=${reason}` }),
  };
}
