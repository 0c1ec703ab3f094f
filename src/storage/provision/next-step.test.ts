import { expect, test } from "vitest";
import type { LocalVolume } from "../../kinds/local-volume.ts";
import type { PersistentVolume, PersistentVolumeClaim } from "../../kube/generated/core.ts";
import { answerTimeoutMs, goneNodeGraceMs, nextStep, type Observed } from "./next-step.ts";
import { persistentVolumeFor } from "./persistent-volume.ts";
import { selectedNodeAnnotation } from "./request.ts";

const start = "2026-01-01T00:00:00Z";
const startMs = Date.parse(start);
const deleted = { deletionTimestamp: start };

function volumeAt(stage: LocalVolume["spec"]["stage"], report?: ["Ready" | "Erased", string], metadata = {}) {
  const said = { reason: "Said", message: "no room", lastTransitionTime: start };
  return {
    apiVersion: "amarre.dev/v1",
    kind: "LocalVolume",
    metadata: { name: "pvc-1", creationTimestamp: start, ...metadata },
    spec: {
      nodeName: "a",
      sizeBytes: 2 ** 30,
      claim: { namespace: "shop", name: "data", uid: "1" },
      template: { hostname: "a", storageClassName: "c", accessModes: [], reclaimPolicy: "Delete", mountOptions: [] },
      stage,
      erasingSince: start,
    },
    status: { conditions: report && [{ type: report[0], status: report[1], ...said }] },
  } satisfies LocalVolume;
}

function persistentVolumeIn(phase: string, spec = {}, metadata = {}): PersistentVolume {
  const made = persistentVolumeFor(volumeAt("Offered"));
  return {
    apiVersion: "v1",
    kind: "PersistentVolume",
    metadata: { ...made.metadata, ...metadata },
    spec: { ...made.spec, ...spec },
    status: { phase },
  };
}

const claimOn = (node: string, uid = "1", volumeName?: string): PersistentVolumeClaim => ({
  apiVersion: "v1",
  kind: "PersistentVolumeClaim",
  metadata: { namespace: "shop", name: "data", uid, annotations: { [selectedNodeAnnotation]: node } },
  spec: { volumeName },
});

const stepFor = (volume: LocalVolume, rest: Partial<Observed> = {}) =>
  nextStep({ volume, persistentVolume: undefined, claim: undefined, nodeExists: true, nowMs: startMs, ...rest });
const erase = { do: "advance", to: "Erasing" };

test("a silent node is waited for, and then loses the claim", () => {
  const after = (ms: number) => stepFor(volumeAt("Requested"), { claim: claimOn("a"), nowMs: startMs + ms });
  expect(after(answerTimeoutMs - 5)).toEqual({ do: "wait", atMostMs: 5 });
  expect(after(answerTimeoutMs)).toMatchObject({ do: "handBack", reason: expect.stringContaining("did not answer") });
});

test.each([
  ["was deleted", undefined],
  ["was deleted and made again", claimOn("a", "2")],
  ["chose another node", claimOn("b")],
  ["bound to another volume", claimOn("a", "1", "other")],
])("a requested volume is erased when its claim %s", (_, claim) => {
  expect(stepFor(volumeAt("Requested", ["Ready", "True"]), { claim })).toEqual(erase);
});

test("a volume whose PersistentVolume was deleted before it bound is offered again", () => {
  expect(stepFor(volumeAt("Offered"), { claim: claimOn("a") })).toEqual({ do: "createPersistentVolume" });
});

test("a volume whose claimRef was just pointed at a new claim is kept, though it still reads Released", () => {
  const persistentVolume = persistentVolumeIn("Released", { claimRef: { namespace: "shop", name: "next" } });
  expect(stepFor(volumeAt("Offered"), { persistentVolume })).toEqual({ do: "wait" });
});

test("in no state is an offered volume erased unless it is released, under Delete, and its claim is gone", () => {
  const reports = [undefined, ["Ready", "False"], ["Erased", "True"]] satisfies Parameters<typeof volumeAt>[1][];
  const volumes = reports.flatMap((report) => [{}, deleted].map((metadata) => volumeAt("Offered", report, metadata)));
  const persistentVolumes = ["Pending", "Available", "Bound", "Released", "Failed"].flatMap((phase) =>
    ["Delete", "Retain", "Recycle"].flatMap((persistentVolumeReclaimPolicy) =>
      [{}, deleted].map((metadata) => persistentVolumeIn(phase, { persistentVolumeReclaimPolicy }, metadata)),
    ),
  );
  const destructive = new Set<string>();
  for (const volume of volumes)
    for (const persistentVolume of [undefined, ...persistentVolumes])
      for (const claim of [undefined, claimOn("a", "1", "pvc-1")])
        for (const nodeExists of [true, false]) {
          const step = stepFor(volume, { persistentVolume, claim, nodeExists, nowMs: startMs + 1e9 });
          if (step.do !== "advance" && step.do !== "deletePersistentVolume") continue;
          const { status, spec } = persistentVolume ?? {};
          destructive.add(`${status?.phase} ${spec?.persistentVolumeReclaimPolicy} ${claim ? "claimed" : "unclaimed"}`);
        }
  expect([...destructive]).toEqual(["Released Delete unclaimed"]);
});

test("an erasure waits for a node that is down, but only briefly for one that is gone", () => {
  const persistentVolume = persistentVolumeIn("Released", {}, deleted);
  const after = (ms: number, nodeExists: boolean) =>
    stepFor(volumeAt("Erasing"), { persistentVolume, nodeExists, nowMs: startMs + ms });
  expect(after(1e9, true)).toEqual({ do: "wait" });
  expect(after(goneNodeGraceMs - 5, false)).toEqual({ do: "wait", atMostMs: 5 });
  expect(after(goneNodeGraceMs, false)).toMatchObject({ do: "releasePersistentVolume" });
});
