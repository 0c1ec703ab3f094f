import { execFile } from "node:child_process";
import { fileURLToPath } from "node:url";
import { promisify } from "node:util";
import { NodeClaim } from "../../kinds/node-claim.ts";
import { disruptedTaint, nodeLabels } from "../../kinds/node-labels.ts";
import { moveAnnotations, queuedTaint, surplusTaint } from "../../kinds/node-move.ts";
import { NodePool } from "../../kinds/node-pool.ts";
import { StatefulSet } from "../../kube/generated/apps.ts";
import { Event, PersistentVolume, PersistentVolumeClaim, Pod } from "../../kube/generated/core.ts";
import { watch } from "../../kube/watch.ts";
import { Handover, handoverAnnotations, operator, responder, run } from "../../sdk/index.ts";
import { createLogger } from "../../sdk/log.ts";
import { bindLocalVolume, conditionOf, eventually, ofType } from "../observations.fixture.ts";
import { startNodesCluster } from "../operator.fixture.ts";

const command = fileURLToPath(new URL("../../../dist/cli/amarre.js", import.meta.url));

export const namesOf = (objects) => objects.map(({ metadata }) => metadata.name).sort();

/**
 * The nodes operator on a real control plane, and the responder `copier`. That moves the pod `X-1` and its local volume
 * as a database would: it starts `X-2` elsewhere, and then deletes the original. `script[X]` can answer in its place,
 * and `lags[X]` runs before it cleans up.
 */
export async function startScenarios(operate?) {
  const cluster = await startNodesCluster(operate);
  const { client } = cluster;
  const ending = new AbortController();
  const [script, lags] = [{}, {}];
  const history = [];
  const moveHooks = new Map();
  const watching = (async () => {
    for await (const { type, object } of watch(client, NodeClaim, { signal: ending.signal })) {
      if (!object) continue;
      history.push({ isGone: type === "deleted", claim: object });
      if (object.status?.move && moveHooks.has(object.metadata.name)) {
        const hook = moveHooks.get(object.metadata.name);
        moveHooks.delete(object.metadata.name);
        await hook();
      }
    }
  })();

  const storePod = (pool, name, volumes = []) =>
    client.create(Pod, {
      metadata: { name, labels: { app: pool }, annotations: { [handoverAnnotations.responder]: "copier" } },
      spec: {
        volumes,
        nodeSelector: { [nodeLabels.nodePool]: pool },
        containers: [{ name: "main", image: "app:1", resources: { requests: { cpu: "1" } } }],
      },
    });
  const localVolume = (name, node, spec = {}) =>
    bindLocalVolume(client, name, node, { claimRef: { namespace: "default", name }, ...spec });
  const poolOf = ({ spec }) => spec.pod.name.replace(/-\d+$/, "");
  const copier = responder("copier", {
    async respond(handover) {
      const [pool, { name }] = [poolOf(handover), handover.spec.pod];
      const copy = await client.get(Pod, { name: `${pool}-2` });
      const scripted = script[pool]?.(handover, copy);
      if (scripted) return scripted;
      if (!copy) await storePod(pool, `${pool}-2`);
      if (copy?.status.phase !== "Running") return { working: "copying", again: 200 };
      for (const kind of [Pod, PersistentVolumeClaim, PersistentVolume]) await client.delete(kind, { name });
      return { completed: "moved" };
    },
    async cleanUp(handover) {
      await lags[poolOf(handover)]?.();
      const original = await client.get(Pod, { name: handover.spec.pod.name });
      if (original && !original.metadata.deletionTimestamp) await client.delete(Pod, { name: `${poolOf(handover)}-2` });
    },
  });
  const log = createLogger("copier", process.env.LOG_LEVEL ?? "silent");
  const responding = run(operator("copier", [copier], { election: false }), { client, signal: ending.signal, log });

  async function eventsOn(name, reason) {
    const events = await client.list(Event, { fieldSelector: `involvedObject.name=${name},reason=${reason}` });
    return events.map(({ message }) => message);
  }

  async function pool(name, spec = {}) {
    const made = await cluster.pool(name, { template: ofType("m5.large"), ...spec });
    const handovers = async () => (await client.list(Handover)).filter((handover) => poolOf(handover) === name);
    const edit = (patch) => client.patch(NodePool, { name }, patch);
    const own = () => history.filter(({ claim }) => claim.metadata.labels[nodeLabels.nodePool] === name);
    return {
      ...made,
      handovers,
      edit,
      drift: (value = "new") => edit({ spec: { template: { metadata: { labels: { edition: value } } } } }),
      /** One node with the pod `NAME-1`, which the copier offers to move, and its local volume. */
      async withStore() {
        const anchor = await made.deploy(1, { cpu: "10m" }, {}, `${name}-anchor`);
        const { nodeName } = (await made.running(1, anchor.metadata.name))[0].spec;
        await localVolume(`${name}-1`, nodeName, { persistentVolumeReclaimPolicy: "Delete" });
        await storePod(name, `${name}-1`, [{ name: "data", persistentVolumeClaim: { claimName: `${name}-1` } }]);
        await made.running(1);
        return nodeName;
      },
      /** Waits for this many nodes, with nothing tainted, cordoned, held or asked, and one machine for each. */
      atRest: (count, isWanted = (_node) => true) =>
        eventually(`pool ${name} to rest at ${count} nodes`, async () => {
          const [claims, nodes, asked] = await Promise.all([made.claims(), made.nodes(), handovers()]);
          const isBusy = ({ metadata, status }) =>
            metadata.deletionTimestamp || status?.move || metadata.annotations[moveAnnotations.replaces];
          const ours = [disruptedTaint.key, queuedTaint.key, surplusTaint.key];
          const isShut = ({ spec }) => spec.unschedulable || spec.taints?.some(({ key }) => ours.includes(key));
          const machines = new Set(
            own()
              .map(({ claim }) => claim.metadata.name)
              .filter((each) => cluster.fleet.get(each)),
          );
          const state = {
            counts: [claims.length, nodes.length, machines.size],
            faults: [claims.filter(isBusy), nodes.filter(isShut), asked, nodes.filter((node) => !isWanted(node))].map(
              namesOf,
            ),
          };
          if (state.counts.every((each) => each === count) && state.faults.flat().length === 0) return nodes;
          const told = claims.map((claim) => [
            claim.metadata.name,
            claim.status?.move,
            conditionOf(claim, "Disrupting")?.message,
          ]);
          throw new Error(JSON.stringify({ ...state, told }));
        }),
      /** Each state that the pool's claims went through together. */
      states() {
        const live = new Map();
        return own().map(({ isGone, claim }) => {
          if (isGone) live.delete(claim.metadata.name);
          else live.set(claim.metadata.name, claim);
          return [...live.values()];
        });
      },
      mostMovingAtOnce() {
        const isMoving = ({ status }) => status?.move && status.move.phase !== "Queued";
        return Math.max(...this.states().map((claims) => claims.filter(isMoving).length));
      },
      everLaunched: () => new Set(own().map(({ claim }) => claim.metadata.name)).size,
    };
  }

  return {
    ...cluster,
    pool,
    script,
    lags,
    storePod,
    localVolume,
    /** Waits until the claim says that this holds it. */
    heldBy: (name, reason) =>
      eventually(`NodeClaim ${name} to be held by ${reason}`, async () => {
        const told = conditionOf(await client.get(NodeClaim, { name }), "Disrupting");
        if (told?.status === "False" && told.reason === reason) return told.message;
        throw new Error(JSON.stringify(told));
      }),
    eventsOn,
    eventOn: (name, reason) =>
      eventually(`the Event ${reason} on ${name}`, async () => (await eventsOn(name, reason))[0]),
    onceMoving: (name, hook) => moveHooks.set(name, hook),
    /** One pod in the pool of that name, on the claim `data-NAME-0`. */
    async statefulSet(name) {
      const [labels, containers] = [{ app: `${name}-set` }, [{ name: "main", image: "app:1" }]];
      const claim = {
        accessModes: ["ReadWriteOnce"],
        storageClassName: "",
        resources: { requests: { storage: "1Gi" } },
      };
      await client.create(StatefulSet, {
        metadata: { name },
        spec: {
          selector: { matchLabels: labels },
          template: { metadata: { labels }, spec: { containers } },
          volumeClaimTemplates: [{ metadata: { name: "data" }, spec: claim }],
        },
      });
      await eventually(
        "its pod to run",
        async () => (await client.get(Pod, { name: `${name}-0` })).status.phase === "Running",
      );
    },
    /** What the command prints. */
    async amarre(...words) {
      const { stdout } = await promisify(execFile)(process.execPath, [
        command,
        ...words,
        "--kubeconfig",
        cluster.plane.kubeconfig,
      ]);
      return stdout;
    },
    async stop() {
      ending.abort();
      await Promise.all([responding, watching]);
      await cluster.stop();
    },
  };
}
