import { afterAll, beforeAll, describe, expect, test } from "vitest";
import type { Client } from "../kube/client.ts";
import { ConfigMap } from "../kube/generated/core.ts";
import { startTestPlane, type TestPlane } from "../testing/control-plane.ts";
import { eventually } from "../testing/eventually.ts";
import { crdOf } from "./crd.ts";
import { controller, install, loop, only, trueCondition } from "./index.ts";
import { relayTo, start } from "./operator.fixture.ts";
import { newPage, Page } from "./page.fixture.ts";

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
    const { OwnPage, key, page, seen, events } = await newPage(admin);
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
    const { OwnPage, key, seen, events } = await newPage(admin);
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
    const { OwnPage, key, text } = await newPage(admin, { note: "soon gone" });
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
    const { OwnPage, key, events, text } = await newPage(admin);
    const theirs = await admin.create(ConfigMap, { metadata: key, data: { text: "theirs" } });
    start(admin, [publisher(OwnPage)]);
    const event = await eventually("the warning", async () => (await events("ReconcileFailed"))[0]);
    expect(event).toMatchObject({ type: "Warning", message: expect.stringContaining("was not made for this Page") });
    expect(await admin.get(ConfigMap, key)).toEqual(theirs);
    await admin.delete(ConfigMap, key);
    await text("hello");
  });

  test("a stranger's object is left alone when the cache still shows ours under that name", async () => {
    const { OwnPage, key, namespace } = await newPage(admin);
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
    const { OwnPage, key, text } = await newPage(admin);
    const { metadata } = await admin.create(ConfigMap, { metadata: key, data: { text: "orphan" } });
    start(admin, [publisher(OwnPage, true)]);
    await text("hello");
    expect((await admin.get(ConfigMap, key))?.metadata.uid).toBe(metadata.uid);
  });

  test("an object that the controller's narrowed cache would never show is not made", async () => {
    const { OwnPage, key } = await newPage(admin);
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
    const { OwnPage, seen, key } = await newPage(admin, { text: odd });
    start(admin, [publisher(OwnPage)]);
    await seen(odd);
    expect((await admin.get(ConfigMap, key))?.data?.text).toBe(odd);
  });
});

describe("subscriptions", () => {
  test("a get() of an absent object runs again when it appears, changes and goes", async () => {
    const { OwnPage, key, seen } = await newPage(admin);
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
    const { OwnPage, namespace, seen } = await newPage(admin);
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
    const { OwnPage, namespace, seen } = await newPage(admin);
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
    const { OwnPage } = await newPage(admin);
    const slow = controller(OwnPage, {
      timeout: "50ms",
      reconcile: (_, { signal }) =>
        new Promise((_, fail) => signal.addEventListener("abort", () => fail(signal.reason))),
    });
    const { errors } = start(admin, [slow]);
    expect(await eventually("an error", () => errors()[0])).toBe("the reconcile took over 0.05 s");
  });

  test("keeps its report when the object changed meanwhile, marked with the generation that it saw", async () => {
    const { OwnPage, key, status } = await newPage(admin);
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

  test("is not run for an object outside its filter, and runs during deletion only if it asks to", async () => {
    const { OwnPage, key, namespace } = await newPage(admin, { note: "mine" });
    await admin.create(Page, { metadata: { name: "a-stranger", namespace }, spec: {} });
    await admin.patch(Page, key, { metadata: { finalizers: ["example.com/theirs"] } });
    await admin.delete(Page, key);
    const runs = new Set<string>();
    const watcher = (name: string, whileDeleting: boolean) =>
      controller(OwnPage, {
        name,
        whileDeleting,
        concurrency: 1,
        filter: ({ spec }) => spec.note === "mine",
        reconcile: ({ metadata }) => void runs.add(`${name} ${metadata.name}`),
      });
    start(admin, [watcher("plain", false), watcher("asking", true)]);
    await eventually("the first objects to be seen", () => runs.size);
    await admin.create(Page, { metadata: { name: "last", namespace }, spec: { note: "mine" } });
    await eventually("both to reach the last", () => runs.has("plain last") && runs.has("asking last"));
    expect([...runs].sort()).toEqual(["asking home", "asking last", "plain last"]);
  });

  test("with a bad time-out is refused at the start", async () => {
    const { ended } = start(admin, [loop("typo", { timeout: "2 minutes", run: () => undefined })]);
    expect(String(await ended)).toContain('"2 minutes" is not a duration');
  });
});

test("a finalizer is set before the first reconcile, and keeps the object until finalize is done", async () => {
  const { OwnPage, key, seen } = await newPage(admin);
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
    const { OwnPage, namespace } = await newPage(admin);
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
    const { OwnPage, key, seen } = await newPage(admin);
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
