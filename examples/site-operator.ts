/**
 * A Site is one web page, served by a Deployment. `site-operator manifests IMAGE` prints what installs the operator;
 * with no arguments it runs.
 */
import { ConfigMap, Deployment, Secret } from "amarre/kinds";
import { controller, main, manifests, operator, resource, z } from "amarre/sdk";

export const Site = resource("web.example.com/v1", "Site", {
  spec: z.object({
    html: z.string().max(100_000),
    replicas: z.int().min(0).default(1),
    /** A Secret that the server needs; the Site waits for it. */
    secretName: z.string().optional(),
  }),
  status: z.object({ readyReplicas: z.int() }),
  conditions: ["Ready"],
});

export const sites = controller(Site, {
  owns: [ConfigMap, Deployment],
  reads: [Secret],
  async reconcile(site, { get, apply, event }) {
    const { name } = site.metadata;
    const { html, replicas, secretName } = site.spec;
    if (secretName && !get(Secret, secretName)) {
      const message = `create the Secret ${secretName}`;
      event("SecretMissing", message, { warning: true });
      return { conditions: { Ready: { status: false, reason: "SecretMissing", message } } };
    }

    await apply(ConfigMap, { metadata: { name }, data: { "index.html": html } });
    const labels = { "web.example.com/site": name };
    const server = {
      name: "server",
      image: "busybox:1.37",
      command: ["httpd", "-f", "-p", "8080", "-h", "/site"],
      envFrom: secretName ? [{ secretRef: { name: secretName } }] : undefined,
      volumeMounts: [{ name: "page", mountPath: "/site" }],
    };
    const pod = { containers: [server], volumes: [{ name: "page", configMap: { name } }] };
    const deployment = await apply(Deployment, {
      metadata: { name },
      spec: { replicas, selector: { matchLabels: labels }, template: { metadata: { labels }, spec: pod } },
    });

    const readyReplicas = deployment.status?.readyReplicas ?? 0;
    const ready = readyReplicas >= replicas;
    return {
      status: { readyReplicas },
      conditions: { Ready: { status: ready, reason: ready ? "Serving" : "Starting" } },
    };
  },
});

const siteOperator = operator("sites", [sites]);

const [command, image = "site-operator"] = process.argv.slice(2);
if (command === "manifests") {
  const items = manifests(siteOperator, { namespace: "default", image });
  console.log(JSON.stringify({ apiVersion: "v1", kind: "List", items }));
} else await main(siteOperator);
