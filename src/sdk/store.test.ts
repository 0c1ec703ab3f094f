import fc from "fast-check";
import { expect, test } from "vitest";
import type { Pod } from "../kube/generated/core.ts";
import { keyOf, type Stored } from "../kube/kind.ts";
import type { Query } from "./context.ts";
import { selectorsOf } from "./scope.ts";
import { Store } from "./store.ts";
import { Subscriptions } from "./subscriptions.ts";

const maybe = <T>(...values: T[]) => fc.constantFrom(undefined, ...values);
const traits = { namespace: fc.constantFrom("x", "y"), app: maybe("", "web"), node: maybe("n1", "n2") };
const pods = fc
  .record({ name: fc.constantFrom("a", "b"), version: fc.uuid(), ...traits })
  .map(({ name, namespace, version, app, node }): Stored<Pod> => {
    const labels = app === undefined ? undefined : { app };
    const metadata = { name, namespace, labels, uid: name, resourceVersion: version, creationTimestamp: "" };
    return { apiVersion: "v1", kind: "Pod", metadata, spec: { containers: [], nodeName: node } };
  });
const queries = fc.record({
  namespace: maybe("", "x"),
  labels: maybe({ app: "" }, { app: "web" }),
  fields: maybe({ "spec.nodeName": "" }, { "spec.nodeName": "n1" }),
});

const fits = ({ metadata, spec }: Pod, { namespace, labels, fields }: Query): boolean =>
  (!namespace || metadata.namespace === namespace) &&
  (!labels || metadata.labels?.app === labels.app) &&
  (!fields || (spec?.nodeName ?? "") === fields["spec.nodeName"]);

test("an indexed list equals a scan, whenever the index was built", () => {
  const property = fc.property(fc.array(fc.tuple(pods, fc.boolean(), queries), { minLength: 10 }), (steps) => {
    const [store, plain] = [new Store<Pod>(), new Map<string, Stored<Pod>>()];
    for (const [pod, keep, query] of steps) {
      const key = keyOf(pod.metadata);
      if (keep) store.put(pod);
      else store.delete(key);
      if (keep) plain.set(key, pod);
      else plain.delete(key);
      expect(new Set(store.list(query))).toEqual(new Set([...plain.values()].filter((each) => fits(each, query))));
    }
  });
  fc.assert(property, { seed: 1 });
});

test("an object concerns exactly those who got it by name or whose query fits it, until they are cleared", () => {
  const property = fc.property(fc.array(queries), pods, (asked, pod) => {
    const subscriptions = new Subscriptions();
    for (const [index, query] of asked.entries()) subscriptions.toQuery(String(index), query);
    subscriptions.toObject("by-name", "x/a");
    subscriptions.clear("0");
    const expected = asked.flatMap((query, index) => (index > 0 && fits(pod, query) ? String(index) : []));
    if (keyOf(pod.metadata) === "x/a") expected.push("by-name");
    expect(subscriptions.readersOf(pod).sort()).toEqual(expected.sort());
  });
  fc.assert(property, { seed: 1 });
});

test("a scope becomes the API server's selectors, with its values escaped", () => {
  const matchExpressions = [
    { key: "b", operator: "NotIn", values: ["1", "2"] },
    { key: "c", operator: "Exists" },
    { key: "d", operator: "DoesNotExist" },
  ];
  expect(selectorsOf({ selector: { matchLabels: { a: "1" }, matchExpressions }, fields: { type: "x,y=z" } })).toEqual({
    labelSelector: "a=1,b notin (1,2),c,!d",
    fieldSelector: "type=x\\,y\\=z",
  });
});
