/** The SDK against a real API server. */
import { createServer } from "node:net";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { Client } from "../kube/client.ts";
import { cachedCredentials } from "../kube/connection.ts";
import { Lease } from "../kube/generated/coordination.ts";
import { ConfigMap, Event, Namespace, Pod, Secret, ServiceAccount } from "../kube/generated/core.ts";
import type { DraftOf, KubeObject } from "../kube/kind.ts";
import { listen } from "../kube/server.fixture.ts";
import { type WatchEvent, watch } from "../kube/watch.ts";
import { startTestPlane, type TestPlane } from "../testing/control-plane.ts";
import { eventually } from "../testing/eventually.ts";
import { crdOf } from "./crd.ts";
import { Election } from "./election.ts";
import { controller, install, loop, only, operator, permissions, resource, trueCondition, z } from "./index.ts";
import { newNamespace, recordingLog, relayTo, start } from "./operator.fixture.ts";

const Page = resource("test.amarre.dev/v1", "Page", {
  spec: z.object({ text: z.string().default("hello"), note: z.string().optional() }),
  status: z.object({ seen: z.string(), names: z.array(z.string()) }),
  conditions: ["Ready"],
});

let plane: TestPlane;
let admin: Client;
beforeAll(async () => {
  plane = await startTestPlane({ controllers: false });
  admin = plane.client;
  await install(admin, [crdOf(Page)]);
  // Started after the CRD, the garbage collector knows it at once.
  await plane.plane.restartControllers();
});
afterAll(() => plane?.stop());

/** A namespace with one Page in it. */
async function setUp(spec: DraftOf<typeof Page>["spec"] = {}) {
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

const publisher = (kind: typeof Page, adopt = false) =>
  controller(kind, {
    owns: [ConfigMap],
    async reconcile({ metadata: { name }, spec: { text, note } }, { apply, event }) {
      await apply(ConfigMap, { metadata: { name }, data: { text, ...(note && { note }) } }, { adopt });
      event("Published", "the page is up");
      return { status: { seen: text }, conditions: { Ready: { status: true, reason: "Published" } } };
    },
  });

describe("owned objects", () => {
  test("are made with an owner reference, reported in status and Events, and go with their owner", async () => {
    const { OwnPage, key, page, seen, events } = await setUp();
    start(admin, [publisher(OwnPage)]);
    await seen("hello");
    const { ownerReferences } = (await admin.get(ConfigMap, key))?.metadata ?? {};
    expect(ownerReferences).toMatchObject([{ kind: "Page", uid: page.metadata.uid, controller: true }]);
    expect(trueCondition(await admin.get(Page, key), "Ready")).toMatchObject({ observedGeneration: 1 });
    const event = await eventually("the Event", async () => (await events("Published"))[0]);
    expect(event).toMatchObject({ type: "Normal", involvedObject: { uid: page.metadata.uid } });
    await admin.delete(Page, key);
    await eventually("the ConfigMap to go", async () => !(await admin.get(ConfigMap, key)));
  });

  test("a second reconcile writes nothing", async () => {
    const { OwnPage, key, seen, events } = await setUp();
    const relay = await relayTo(plane.kubeconfig);
    const { lines, stop } = start(relay.client, [publisher(OwnPage)]);
    await seen("hello");
    await eventually("the Event", async () => (await events("Published")).length);
    const writes = relay.writes();
    expect(writes).toHaveLength(3);
    const runs = () => lines.filter(({ message }) => message === "reconciling").length;
    for (const [touch, kind] of [ConfigMap, Page, ConfigMap].entries()) {
      const before = runs();
      await admin.patch(kind, key, { metadata: { annotations: { touch: String(touch) } } });
      await eventually("another reconcile", () => runs() > before);
    }
    await stop();
    expect(relay.writes()).toEqual(writes);
  });

  test("an edit or a deletion is repaired, a dropped field goes, and others' fields stay", async () => {
    const { OwnPage, key, text } = await setUp({ note: "soon gone" });
    start(admin, [publisher(OwnPage)]);
    await text("hello");
    await admin.delete(ConfigMap, key);
    await text("hello");
    await admin.patch(ConfigMap, key, { data: { text: "defaced", theirs: "kept" } });
    await text("hello");
    await admin.patch(Page, key, { spec: { note: null } });
    await eventually("the note to go", async () => !(await admin.get(ConfigMap, key))?.data?.note);
    expect((await admin.get(ConfigMap, key))?.data).toEqual({ text: "hello", theirs: "kept" });
  });

  test("a stranger's object is left alone, with a warning, until it is deleted", async () => {
    const { OwnPage, key, events, text } = await setUp();
    const theirs = await admin.create(ConfigMap, { metadata: key, data: { text: "theirs" } });
    start(admin, [publisher(OwnPage)]);
    const event = await eventually("the warning", async () => (await events("ReconcileFailed"))[0]);
    expect(event).toMatchObject({ type: "Warning", message: expect.stringContaining("was not made for this Page") });
    expect(await admin.get(ConfigMap, key)).toEqual(theirs);
    await admin.delete(ConfigMap, key);
    await text("hello");
  });

  test("a stranger's object is left alone when the cache still shows ours under that name", async () => {
    const { OwnPage, key, namespace } = await setUp();
    const relay = await relayTo(plane.kubeconfig);
    let text = "first";
    const ticking = controller(OwnPage, {
      owns: [only(ConfigMap, { namespace })],
      reconcile: (_, { apply }) => apply(ConfigMap, { metadata: key, data: { text } }).then(() => ({ again: 10 })),
    });
    relay.holdWatches();
    const { errors } = start(relay.client, [ticking]);
    await eventually("ours", () => admin.get(ConfigMap, key));
    await admin.delete(ConfigMap, key);
    const theirs = await admin.create(ConfigMap, { metadata: key, data: { text: "theirs" } });
    text = "second";
    await eventually("a refusal", () => errors().length, { timeoutMs: 20_000 });
    expect(await admin.get(ConfigMap, key)).toEqual(theirs);
  });

  test("adopt takes an object that has no controller", async () => {
    const { OwnPage, key, text } = await setUp();
    const { metadata } = await admin.create(ConfigMap, { metadata: key, data: { text: "orphan" } });
    start(admin, [publisher(OwnPage, true)]);
    await text("hello");
    expect((await admin.get(ConfigMap, key))?.metadata.uid).toBe(metadata.uid);
  });

  test("an object that the controller's narrowed cache would never show is not made", async () => {
    const { OwnPage, key } = await setUp();
    const forgetful = controller(OwnPage, {
      owns: [only(ConfigMap, { selector: { matchLabels: { app: "page" } } })],
      reconcile: async (_, { create }) => void (await create(ConfigMap, { metadata: key })),
    });
    const { errors } = start(admin, [forgetful]);
    expect(await eventually("an error", () => errors()[0])).toContain("lacks the labels");
    expect(await admin.get(ConfigMap, key)).toBeUndefined();
  });

  test("text that YAML would refuse or rewrite arrives as it is", async () => {
    const odd = "del\u007f nel\u0085 c1\u009b ls\u2028 ps\u2029 bom\ufeff \uffff 🙂 \\u0041 \t yes";
    const { OwnPage, seen, key } = await setUp({ text: odd });
    start(admin, [publisher(OwnPage)]);
    await seen(odd);
    expect((await admin.get(ConfigMap, key))?.data?.text).toBe(odd);
  });
});

describe("subscriptions", () => {
  test("a get() of an absent object runs again when it appears, changes and goes", async () => {
    const { OwnPage, key, seen } = await setUp();
    const reader = controller(OwnPage, {
      reads: [ConfigMap],
      reconcile: (_, { get }) => ({ status: { seen: get(ConfigMap, "home")?.data?.text ?? "absent" } }),
    });
    start(admin, [reader]);
    await seen("absent");
    await admin.create(ConfigMap, { metadata: key, data: { text: "one" } });
    await seen("one");
    await admin.patch(ConfigMap, key, { data: { text: "two" } });
    await seen("two");
    await admin.delete(ConfigMap, key);
    await seen("absent");
  });

  test.each([
    ["label", { labels: { colour: "red" } }],
    ["field", { fields: { "data.colour": "red" } }],
  ])("a list() by %s runs again when an object of its namespace enters or leaves it", async (_, query) => {
    const { OwnPage, namespace, seen } = await setUp();
    const paint = (name: string, colour: string, where = namespace) =>
      admin.apply(ConfigMap, { metadata: { name, namespace: where, labels: { colour } }, data: { colour } });
    const lister = controller(OwnPage, {
      reads: [ConfigMap],
      reconcile: (_, { list }) => ({ status: { seen: `[${list(ConfigMap, query).map((c) => c.metadata.name)}]` } }),
    });
    start(admin, [lister]);
    await seen("[]");
    await paint("elsewhere", "red", "default");
    await paint("a", "blue");
    await paint("b", "red");
    await seen("[b]");
    await paint("b", "blue");
    await seen("[]");
  });
});

describe("a reconcile", () => {
  test("that throws is tried again, and holds up no other object", async () => {
    const { OwnPage, namespace, seen } = await setUp();
    await admin.create(Page, { metadata: { name: "broken", namespace }, spec: {} });
    const picky = controller(OwnPage, {
      concurrency: 1,
      reconcile({ metadata }) {
        if (metadata.name === "broken") throw new Error("no good");
        return { status: { seen: "fine" } };
      },
    });
    const { errors } = start(admin, [picky]);
    await seen("fine");
    await eventually("three attempts", () => errors().filter((error) => error === "no good").length >= 3);
  });

  test("that outlasts its time-out is aborted", async () => {
    const { OwnPage } = await setUp();
    const slow = controller(OwnPage, {
      timeout: "50ms",
      reconcile: (_, { signal }) =>
        new Promise((_, fail) => signal.addEventListener("abort", () => fail(signal.reason))),
    });
    const { errors } = start(admin, [slow]);
    expect(await eventually("an error", () => errors()[0])).toBe("the reconcile took over 0.05 s");
  });

  test("keeps its report when the object changed meanwhile, marked with the generation that it saw", async () => {
    const { OwnPage, key, status } = await setUp();
    const relay = await relayTo(plane.kubeconfig);
    relay.holdWatches();
    const overtaken = controller(OwnPage, {
      async reconcile({ spec }) {
        if (spec.note) return;
        await admin.patch(Page, key, { spec: { note: "edited" } });
        return { conditions: { Ready: { status: true, reason: "Done" } } };
      },
    });
    start(relay.client, [overtaken]);
    expect(await eventually("a status", status)).toMatchObject({ conditions: [{ observedGeneration: 1 }] });
  });

  test("with a bad time-out is refused at the start", async () => {
    const { ended } = start(admin, [loop("typo", { timeout: "2 minutes", run: () => undefined })]);
    expect(String(await ended)).toContain('"2 minutes" is not a duration');
  });
});

test("a finalizer is set before the first reconcile, and keeps the object until finalize is done", async () => {
  const { OwnPage, key, seen } = await setUp();
  await admin.patch(Page, key, { metadata: { finalizers: ["example.com/theirs"] } });
  let step: "throw" | "wait" | "finish" = "throw";
  const guard = controller(OwnPage, {
    reconcile: ({ metadata }) => ({ status: { seen: String(metadata.finalizers) } }),
    finalize() {
      if (step === "throw") throw new Error("the vault is down");
      return { status: { seen: step }, again: step === "wait" ? 20 : undefined };
    },
  });
  const { errors } = start(admin, [guard]);
  const finalizers = async () => (await admin.get(Page, key))?.metadata.finalizers;
  await seen("example.com/theirs,test.amarre.dev/pages");
  await admin.delete(Page, key);
  await eventually("a failure", () => errors().includes("the vault is down"));
  step = "wait";
  await seen("wait");
  expect(await finalizers()).toHaveLength(2);
  step = "finish";
  await eventually("only ours to go", async () => String(await finalizers()) === "example.com/theirs");
  await seen("finish");
});

describe("a controller sees its own writes", () => {
  /** Keeps one ConfigMap under a new name each time, as a launch of a node does. */
  async function launcher() {
    const { OwnPage, namespace } = await setUp();
    const relay = await relayTo(plane.kubeconfig);
    const labels = { launched: "true" };
    const counts = { runs: 0, made: 0 };
    const launching = controller(OwnPage, {
      owns: [ConfigMap],
      async reconcile(_, { list, create }) {
        counts.runs++;
        if (list(ConfigMap, { labels }).length === 0) {
          await create(ConfigMap, { metadata: { name: `node-${++counts.made}`, labels } });
        }
        return { again: 1 };
      },
    });
    relay.holdWatches();
    async function names(): Promise<string[]> {
      const { stop } = start(relay.client, [launching]);
      await eventually("many reconciles", () => counts.runs > 10);
      await stop();
      return (await admin.list(ConfigMap, { namespace, labelSelector: "launched" })).map((c) => c.metadata.name);
    }
    return { relay, names };
  }

  test("while its watch lags, a create is not repeated", async () => {
    expect(await (await launcher()).names()).toEqual(["node-1"]);
  });

  test("a create whose reply is lost is not repeated, even if the first look-ups fail too", async () => {
    const { relay, names } = await launcher();
    let lookups = 0;
    relay.fate = (call) =>
      call.startsWith("POST") || (call.includes("/node-1") && ++lookups <= 3) ? "lose-reply" : "pass";
    expect(await names()).toEqual(["node-1"]);
    expect(lookups).toBeGreaterThan(3);
  });

  test("while its watch lags, a patch shows at once and a removed object is gone", async () => {
    const { OwnPage, key, seen } = await setUp();
    const relay = await relayTo(plane.kubeconfig);
    relay.holdWatches();
    const busy = controller(OwnPage, {
      writes: [ConfigMap],
      async reconcile({ status }, { get, create, patch, remove }) {
        if (status) return;
        const made = await create(ConfigMap, { metadata: key });
        await patch(ConfigMap, made, { data: { text: "patched" } });
        const patched = get(ConfigMap, key.name)?.data?.text;
        const stale = await patch(ConfigMap, made, { data: { text: "stale" } }).catch((error) => error.code);
        await remove(ConfigMap, made);
        return { status: { seen: `${patched} ${stale} ${get(ConfigMap, key.name)}` } };
      },
    });
    start(relay.client, [busy]);
    await seen("patched 409 undefined");
  });
});

test("under its generated RBAC an operator does all that it declared, and may do nothing else", async () => {
  const { namespace, key, seen, events } = await setUp();
  const [OwnPage, OwnConfigMap] = [
    only(Page, { namespace }),
    only(ConfigMap, { namespace, verbs: ["create", "patch"] }),
  ];
  const pages = controller(OwnPage, {
    owns: [OwnConfigMap],
    reads: [Namespace],
    async reconcile(_, { apply, get, event }) {
      await apply(ConfigMap, { metadata: key });
      event("Published", "the page is up");
      return { status: { seen: get(Namespace, namespace)?.metadata.name } };
    },
    finalize: () => undefined,
  });
  await install(admin, permissions(operator("limited", [pages]), namespace));
  const path = admin.pathOf(ServiceAccount, { name: "limited", namespace }, "token");
  const { status } = await admin.request<{ status: { token: string } }>({ method: "POST", path, body: { spec: {} } });
  const credentials = cachedCredentials(async () => ({ token: status.token }));
  const client = new Client({ server: admin.server, ca: plane.plane.authority.cert, namespace, credentials });
  await eventually("the roles to take effect", () => Promise.all([client.list(Page, key), client.list(Namespace)]));

  const { lines, stop } = start(client, [pages], { name: "limited", election: true });
  await seen(namespace);
  await eventually("the Event", async () => (await events("Published")).length);
  const forbidden = {
    "read Secrets": () => client.list(Secret, { namespace }),
    "read Pods": () => client.list(Pod, { namespace }),
    "read another namespace": () => client.list(ConfigMap, { namespace: "default" }),
    "use a verb that it left out": () => client.delete(ConfigMap, key),
    "change what it only reads": () => client.patch(Namespace, { name: namespace }, { metadata: { labels: {} } }),
    "delete its own kind": () => client.delete(Page, key),
    "read another's Lease": () => client.get(Lease, { name: "other" }),
  };
  for (const [what, call] of Object.entries(forbidden)) await expect(call(), what).rejects.toMatchObject({ code: 403 });
  await admin.delete(Page, key);
  await eventually("the Page to go", async () => !(await admin.get(Page, key)));
  await stop();
  expect(lines.filter(({ level }) => level === "warn" || level === "error")).toEqual([]);
});

describe("the election", () => {
  async function candidate(namespace: string, identity: string, leaseSeconds: number) {
    const relay = await relayTo(plane.kubeconfig, namespace);
    const stopping = new AbortController();
    onTestFinished(() => stopping.abort());
    const election = new Election(relay.client, { name: "lead", identity, leaseSeconds, log: recordingLog() });
    return { relay, election, signal: stopping.signal };
  }

  test("of three replicas one works, and the next takes over the Lease that it releases", async () => {
    const namespace = await newNamespace(admin);
    const working: string[] = [];
    const replicas = new Map<string, ReturnType<typeof start>>();
    const relay = await relayTo(plane.kubeconfig, namespace);
    for (const identity of ["a", "b", "c"]) {
      const work = loop("work", { run: () => void working.push(identity) });
      replicas.set(identity, start(relay.client, [work], { election: true, identity }));
    }
    const first = await eventually("a leader", () => working[0]);
    await eventually("a renewal", () => relay.writes().some((call) => call.startsWith("PUT")));
    expect(working).toEqual([first]);
    const holder = async () => (await admin.get(Lease, { name: "test", namespace }))?.spec?.holderIdentity;
    expect(await holder()).toBe(first);
    expect(await replicas.get(first)?.stop()).toBeUndefined();
    expect(await holder()).not.toBe(first);
    const second = await eventually("the next leader", () => working[1]);
    expect([await holder(), working.length]).toEqual([second, 2]);
  });

  test("a leader that is cut off gives up before another takes over", async () => {
    const namespace = await newNamespace(admin);
    const [a, b] = [await candidate(namespace, "a", 3), await candidate(namespace, "b", 3)];
    await a.election.win(a.signal);
    a.relay.fate = () => "ignore";
    const story: string[] = [];
    await Promise.all([
      a.election.hold(a.signal).catch((error) => story.push(error.message)),
      b.election.win(b.signal).then(() => story.push("b leads")),
    ]);
    expect(story).toEqual([`lost the Lease ${namespace}/lead`, "b leads"]);
    const lease = await admin.get(Lease, { name: "lead", namespace });
    expect(lease?.spec).toMatchObject({ holderIdentity: "b", leaseTransitions: 1 });
  });

  test("one renewal that gets no answer does not cost the Lease", async () => {
    const { relay, election, signal } = await candidate(await newNamespace(admin), "a", 9);
    await election.win(signal);
    let calls = 0;
    relay.fate = () => (++calls === 1 ? "ignore" : "pass");
    const renewed = eventually("a renewal", () => relay.writes().some((call) => call.startsWith("PUT")));
    expect(await Promise.race([election.hold(signal), renewed])).toBe(true);
  });

  test("an operator whose Lease is taken aborts its reconciles and fails", async () => {
    const namespace = await newNamespace(admin);
    const { client } = await relayTo(plane.kubeconfig, namespace);
    const signals: AbortSignal[] = [];
    const endless = loop("endless", {
      run: ({ signal }) => new Promise((end) => signals.push(signal) && signal.addEventListener("abort", () => end())),
    });
    const { ended } = start(client, [endless], { election: true });
    await eventually("work to start", () => signals[0]);
    await admin.patch(Lease, { name: "test", namespace }, { spec: { holderIdentity: "usurper" } });
    expect(String(await ended)).toContain("lost the Lease");
    expect(signals.map(({ aborted }) => aborted)).toEqual([true]);
    expect((await admin.get(Lease, { name: "test", namespace }))?.spec?.holderIdentity).toBe("usurper");
  });
});

test("/readyz names the kind that cannot be listed until it can, and /metrics counts reconciles", async () => {
  const Late = resource("late.amarre.dev/v1", "Late", { spec: z.object({}) });
  const spare = createServer();
  const port = await listen(spare);
  await new Promise((closed) => spare.close(closed));
  const get = (path: string) =>
    fetch(`http://127.0.0.1:${port}${path}`).then(async (reply) => `${reply.status} ${await reply.text()}`);
  let runs = 0;
  const flaky = loop("flaky", {
    reads: [Late],
    run: () => (++runs === 1 ? Promise.reject(new Error("no")) : undefined),
  });
  start(admin, [flaky], { listen: { port, host: "127.0.0.1" } });
  await eventually("a reason", async () => /^503 cannot list lates: .*not f/.test(await get("/readyz")));
  expect([await get("/healthz"), runs]).toEqual(["200 ok\n", 0]);
  await install(admin, [crdOf(Late)]);
  await eventually("the retry", () => runs === 2);
  expect(await get("/readyz")).toBe("200 ok\n");
  const metrics = await get("/metrics");
  expect(metrics).toContain('controller_runtime_reconcile_total{controller="flaky",result="success"} 1');
  expect(metrics).toContain('controller_runtime_reconcile_errors_total{controller="flaky"} 1');
  expect(metrics).toContain('workqueue_depth{name="flaky"} 0');
  expect(metrics).toMatch(/process_resident_memory_bytes \d/);
  expect(await get("/other")).toMatch(/^404/);
});

test("a list comes in pages, all of the moment at which it began", async () => {
  const namespace = await newNamespace(admin);
  const add = (name: string) => admin.create(Secret, { metadata: { name, namespace } });
  for (const name of "abcde") await add(name);
  const pages: string[] = [];
  for await (const { items } of admin.pages(Secret, { namespace, pageSize: 2 })) {
    pages.push(items.map(({ kind, metadata }) => `${kind} ${metadata.name}`).join());
    await add(`z${pages.length}`);
  }
  expect(pages).toEqual(["Secret a,Secret b", "Secret c,Secret d", "Secret e"]);
});

test("across a restart of the API server in mid-watch no change is missed, and lost history is listed anew", async () => {
  const { OwnPage, namespace, seen } = await setUp();
  const put = (name: string, v: string) => admin.apply(Secret, { metadata: { name, namespace, labels: { v } } });
  const summary = (objects: readonly KubeObject[]) =>
    String(objects.map(({ metadata }) => metadata.name + metadata.labels?.v).sort());
  const mirror = controller(OwnPage, {
    reads: [Secret],
    reconcile: (_, { list }) => ({ status: { seen: summary(list(Secret)) } }),
  });
  await Promise.all([put("a", "1"), put("b", "1")]);
  start(admin, [mirror]);
  await seen("a1,b1");

  // This watch is kept away until after the changes, so the restarted server no longer has its version.
  const relay = await relayTo(plane.kubeconfig);
  const stopping = new AbortController();
  onTestFinished(() => stopping.abort());
  const events: WatchEvent<Secret>[] = [];
  void (async () => {
    for await (const event of watch(relay.client, Secret, { namespace, signal: stopping.signal })) events.push(event);
  })();
  await eventually("the watch to connect", () => events.some(({ type }) => type === "current"));
  const resume = relay.holdWatches();

  await put("a", "2");
  await plane.stopApiServer();
  await plane.startApiServer();
  await Promise.all([put("c", "1"), admin.delete(Secret, { name: "b", namespace })]);
  await seen("a2,c1");
  resume();
  const lists = () => events.flatMap((event) => (event.type === "listed" ? summary(event.objects) : []));
  await eventually("a second list", () => lists().length > 1);
  expect(lists()).toEqual(["a1,b1", "a2,c1"]);
  await put("d", "1");
  await seen("a2,c1,d1");
  await eventually("the watch to go on", () =>
    events.some((e) => e.type === "changed" && e.object.metadata.name === "d"),
  );
});
