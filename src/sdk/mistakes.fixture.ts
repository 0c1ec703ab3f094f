// Compiled by package.test.ts as a user's code: each marked line must be an error.
import { Cluster, ConfigMap, Deployment, Secret } from "amarre/kinds";
import { controller, defaulter, resource, responder, validator, z } from "amarre/sdk";
import { eventually, startControlPlane } from "amarre/testing";

const Page = resource("example.com/v1", "Page", {
  spec: z.object({ lines: z.array(z.string()).default([]) }),
  status: z.object({ length: z.int() }),
  conditions: ["Ready"],
});

controller(Page, {
  owns: [ConfigMap],
  reads: [Secret],
  async reconcile(page, { get, apply, create }) {
    // @ts-expect-error: the kind is not declared
    get(Deployment, "a");
    // @ts-expect-error: the kind is only read
    await create(Secret, { metadata: { name: "a" } });
    // @ts-expect-error: there is no such field
    await apply(ConfigMap, { metadata: { name: "a" }, date: {} });
    // @ts-expect-error: cached objects are read-only
    page.spec.lines.push("a");
    return { status: { length: page.spec.lines.length } };
  },
});

// @ts-expect-error: the condition is not declared
controller(Page, { reconcile: () => ({ conditions: { Raedy: { status: true, reason: "Up" } } }) });
// @ts-expect-error: the status has another type
controller(Page, { reconcile: () => ({ status: { length: "1" } }) });

// @ts-expect-error: a default has the field's type
defaulter(Page, { defaults: () => ({ spec: { lines: "a" } }) });
// @ts-expect-error: the kind is not declared
validator(Page, { validate: (_, { get }) => void get(Secret, "a") });
// @ts-expect-error: a responder must say where things stand
responder("pages", { respond: () => undefined });

const { client } = await startControlPlane();
const cluster = await eventually("a Cluster", () => client.get(Cluster, { name: "a" }));
// @ts-expect-error: it is a number
export const instances: string = cluster.spec.instances;
