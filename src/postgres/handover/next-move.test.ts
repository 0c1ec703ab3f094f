import { describe, expect, it } from "vitest";
import { changesIn, observe, type Sketch } from "../controller/scene.fixture.ts";
import { intentOf } from "./move-changes.ts";
import { nextMoves } from "./next-move.ts";
import { offerOf } from "./offer.ts";
import { requestsOf } from "./requests.ts";

const asked = { asked: {} };
const soon = (seconds: number) => ({ asked: { deadlineMs: seconds * 1000 } });
const steps = (sketch: Sketch) =>
  nextMoves(observe(sketch)).map(({ request, step }) => `${request.instance.name} ${step.do}: ${step.why}`);
const required = (number: number) => ({ postgresql: { synchronous: { method: "any", number } } });
const accepted = (instance: string) => ({ moves: [{ instance, node: instance, cause: "Handover", message: "" }] });
const lone = { wanted: 1, ids: "a" };

describe("a lone instance", () => {
  it.each([true, false])("gets a replica, hands over to it and is retired, on a local volume or not (%s)", (local) => {
    const moving = { wanted: 1, local, each: { a: asked }, status: accepted("a") };
    expect(changesIn({ ...moving, ids: "a" })).toEqual(["create-claim 2"]);
    expect(changesIn({ ...moving, ids: "ab", each: { a: asked, b: { healthy: false } } })).toEqual([]);
    expect(changesIn({ ...moving, ids: "ab", record: { quorum: { voters: ["b"], acks: 0 } } })).toEqual([]);
    expect(changesIn({ ...moving, ids: "ab" })).toEqual(["b takes over from a, which leaves a"]);
    expect(changesIn({ ...moving, ids: "ab" }, { mayLeave: false })).toEqual([]);
    const quorum = { voters: ["a"], acks: 1 };
    expect(changesIn({ ...moving, ids: "ab", record: { primary: "b", quorum, enabled: quorum } })).toEqual([
      "a is replaced",
    ]);
  });

  it("ends its move when the copy is asked to leave too, just after it has taken over", () => {
    const quorum = { voters: ["a"], acks: 1 };
    const record = { primary: "b", quorum, enabled: quorum };
    const moving = { wanted: 1, ids: "ab", local: true, record, status: accepted("a") };
    expect(changesIn({ ...moving, each: { a: asked, b: asked } })).toEqual(["a is replaced"]);
    expect(changesIn({ ...moving, each: { a: asked, b: soon(30) } })).toEqual(["a takes over from b, which leaves b"]);
  });

  it("keeps whichever instance is the primary when the move is cancelled", () => {
    expect(changesIn({ wanted: 1, ids: "ab" })).toEqual(["b leaves, to scale down"]);
    expect(changesIn({ wanted: 1, ids: "ab", record: { primary: "b" } })).toEqual(["a leaves, to scale down"]);
  });

  it("is refused with the reason when there is no room, once its replica has tried to share a node", () => {
    const each = { a: asked, b: { homeless: true } } as const;
    expect(steps({ wanted: 1, ids: "ab", each })).toEqual([
      "a refuse: there is no room to replace a, and it is the only instance; no node takes b: 0/3 nodes are available",
    ]);
    expect(changesIn({ wanted: 1, ids: "ab", each: { ...each, b: { ...each.b, mustShare: true } } })).toEqual([
      "share-node b",
    ]);
    const overQuota = { ...lone, each: { a: asked }, inadmissible: "exceeded quota" };
    expect([steps(overQuota), changesIn(overQuota)]).toEqual([[expect.stringMatching(/refuse.*exceeded quota/)], []]);
  });

  it("takes its network disk along when there is no time for a copy, and never lets go of a local one", () => {
    expect(changesIn({ ...lone, each: { a: soon(120) } })).toEqual(["create-claim 2"]);
    expect(changesIn({ ...lone, each: { a: soon(30) } })).toEqual(["delete-pod a"]);
    expect(changesIn({ ...lone, local: true, each: { a: soon(1) } })).toEqual(["create-claim 2"]);
  });

  it("stays on spot, and says so, when no other node comes", () => {
    const each = { a: { asked: { cause: "Spot" } }, b: { homeless: true } } as const;
    expect(changesIn({ wanted: 1, ids: "ab", local: true, each })).toEqual(["annotate-claim a"]);
  });
});

describe("one of several instances", () => {
  it("on a network disk is switched away from and reattached", () => {
    expect(changesIn({ each: { a: asked } })).toEqual(["c takes over from a, which leaves a"]);
    expect(changesIn({ each: { b: asked } })).toEqual(["delete-pod b"]);
  });

  it("is copied first if its volume is local, if commits would block without it, or if every replica is leaving", () => {
    const leaving = { site: { leaving: true } };
    for (const sketch of [
      { local: true, each: { b: asked } },
      { local: true, each: { a: asked } },
      { spec: required(2), each: { b: asked } },
      { each: { a: asked, b: leaving, c: leaving } },
    ]) {
      expect(changesIn(sketch)).toEqual(["create-claim 4"]);
    }
    expect(changesIn({ local: true, ids: "abcd", each: { b: asked } })).toEqual(["b is replaced"]);
  });

  it("is not replaced by a replica whose node is leaving too", () => {
    expect(changesIn({ local: true, ids: "abcd", each: { b: asked, d: { site: { leaving: true } } } })).toEqual([]);
  });

  it("hands over to a replica off spot, then to one that is not cordoned, and never to one that is leaving", () => {
    const heir = (b: object, c: object) => changesIn({ each: { a: asked, b: { site: b }, c: { site: c } } })[0]?.[0];
    expect([heir({}, { spot: true }), heir({}, { cordoned: true }), heir({ cordoned: true }, { spot: true })]).toEqual([
      "b",
      "b",
      "b",
    ]);
    expect(heir({ spot: true }, { leaving: true })).toBe("b");
  });

  it("C 11293: hands over to another when the intended target stalls", () => {
    const record = { successor: "c", operatorsChoice: "c" };
    expect(changesIn({ record, status: accepted("a"), each: { a: asked, c: { healthy: false } } })).toEqual([
      "b takes over from a, which leaves a",
    ]);
  });

  it("moves one at a time, the primary last", () => {
    expect(steps({ each: { a: asked, b: asked, c: asked } })).toEqual([
      expect.stringMatching(/^c release/),
      "b wait: it waits its turn, after c",
      "a wait: it waits its turn, after c",
    ]);
    const members = { ...observe({ ids: "abcd" }).record.members, c: { name: "c", state: "leaving" as const } };
    expect(changesIn({ local: true, ids: "abcd", record: { members }, each: { b: asked, c: asked } })).toEqual([]);
  });

  it("is refused while another is unhealthy, but an accepted move waits, and its own health does not count", () => {
    const each = { b: asked, c: { healthy: false } };
    expect(steps({ each })).toEqual(["b refuse: the Cluster is degraded: c is not healthy"]);
    expect([steps({ each, status: accepted("b") }), changesIn({ each, status: accepted("b") })]).toEqual([
      [expect.stringMatching(/^b wait/)],
      [],
    ]);
    expect(changesIn({ each: { b: { ...asked, healthy: false } } })).toEqual(["delete-pod b"]);
  });

  it("is given up when there is no room, if the quorum allows and a second copy remains", () => {
    const waiting = { homeless: true, mustShare: true } as const;
    const crowded = { local: true, ids: "abcd", each: { b: asked, d: waiting } };
    expect(changesIn(crowded)).toEqual(["annotate-claim d"]);
    const d = { ...waiting, claimAnnotations: { "amarre.dev/awaits-node-until": new Date(1000).toISOString() } };
    expect(changesIn({ ...crowded, each: { b: asked, d } })).toEqual([expect.stringMatching(/^b is given up/)]);
    const homeless = { homeless: true } as const;
    for (const sketch of [
      { ...crowded, spec: required(2), each: { b: asked, d: homeless } },
      { local: true, wanted: 2, each: { b: asked, c: homeless } },
    ]) {
      expect(steps(sketch)).toEqual([expect.stringMatching(/^b refuse: there is no room.*the quorum needs it/)]);
    }
  });

  it("is left to the eviction that asked, so that the retry does not evict the next pod", () => {
    const scene = observe({ each: { b: { asked: { cause: "Eviction" } } } });
    expect(
      intentOf(scene, nextMoves(scene)).changes.filter((change) => "pod" in change && change.pod.metadata.name === "b"),
    ).toMatchObject([{ do: "annotate-pod", annotations: { "amarre.dev/eviction-answer": "allowed" } }]);
  });

  it("C 5233: is replaced when its node stays down, even if another's does too", () => {
    const down = { asked: { cause: "NodeDown" }, healthy: false, site: { downSinceMs: -1 } } as const;
    expect(changesIn({ local: true, each: { b: down, c: down } })).toEqual(["create-claim 4"]);
    expect(changesIn({ local: true, ids: "abcd", each: { b: down, c: down, d: { healthy: false } } })).toEqual([]);
    expect(changesIn({ local: true, ids: "abcd", each: { b: down, c: down } })).toEqual(["c is replaced"]);
  });

  it("is replaced when its node has long had no room for it, but never given up before that", () => {
    const causesAfter = (minutes, local = true) => {
      const scene = observe({ local, each: { b: { homeless: true, site: { node: "b" } } } });
      const lastTransitionTime = new Date(0).toISOString();
      scene.instances[1].pod.status.conditions = [
        { type: "PodScheduled", status: "False", reason: "Unschedulable", lastTransitionTime },
      ];
      return requestsOf(scene, scene.sites, [], new Date(minutes * 60_000)).map(({ cause }) => cause);
    };
    expect([causesAfter(4), causesAfter(5), causesAfter(5, false)]).toEqual([[], ["NoRoom"], []]);
    const b = { asked: { cause: "NoRoom" }, homeless: true } as const;
    expect(changesIn({ local: true, each: { b } })).toEqual(["create-claim 4"]);
    expect(changesIn({ local: true, ids: "abcd", each: { b } })).toEqual(["b is replaced"]);
    expect(changesIn({ local: true, ids: "abcd", each: { b, d: { homeless: true } } })).toEqual([]);
  });

  it("without room, passes on no leave to share a node, and holds up no instance beside it", () => {
    const claimAnnotations = { "amarre.dev/shares-node": "true" };
    const shutOut = { asked: { cause: "NoRoom" }, homeless: true, site: { node: "b" }, claimAnnotations } as const;
    const inherited = (b) => {
      const scene = observe({ local: true, each: { b } });
      return intentOf(scene, nextMoves(scene)).spare.annotations;
    };
    expect([inherited(shutOut), inherited({ ...asked, claimAnnotations })]).toEqual([{}, claimAnnotations]);
    const beside = { site: { node: "b" } };
    expect(changesIn({ local: true, ids: "abcd", each: { b: shutOut, d: beside } })).toEqual(["b is replaced"]);
  });

  it("gets another spare when the first cannot run either", () => {
    const shutOut = { asked: { cause: "NoRoom" }, homeless: true } as const;
    expect(changesIn({ local: true, ids: "abcd", each: { b: shutOut, d: shutOut } })).toEqual([
      "d is a spare that cannot run",
    ]);
  });

  it("is not moved while it is fenced, or the Cluster is paused", () => {
    expect(steps({ record: { fenced: ["b"] }, each: { b: soon(30) } })).toEqual(["b refuse: b is fenced"]);
    const annotations = { "cnpg.io/reconciliationLoop": "disabled" };
    expect(steps({ annotations, each: { b: asked } })).toEqual([expect.stringMatching(/refuse.*paused/)]);
  });
});

describe("against a deadline", () => {
  it("the primary hands over before anything else, however degraded the Cluster", () => {
    expect(changesIn({ local: true, each: { a: soon(30), c: { healthy: false } } })).toEqual([
      "b takes over from a, which leaves a",
    ]);
    expect(changesIn({ local: true, each: { a: soon(30), b: asked, c: soon(20) } })).toEqual([
      "b takes over from a, which leaves a",
    ]);
  });

  it("a replica serves while its replacement is made, and is dropped just in time", () => {
    const copying = { healthy: false };
    expect(changesIn({ local: true, each: { b: soon(30) } })).toEqual(["create-claim 4"]);
    expect(changesIn({ local: true, ids: "abcd", each: { b: soon(30), d: copying } })).toEqual([]);
    const late = { local: true, ids: "abcd", each: { b: soon(10), d: copying } };
    expect(changesIn(late)).toEqual(["b is given up, since its node is about to go"]);
    expect(changesIn({ ...late, spec: required(2) })).toEqual([]);
  });
});

describe("the offer", () => {
  const offer = (sketch: Sketch) => {
    const scene = observe(sketch);
    return scene.instances.slice(0, 1).flatMap((instance) => Object.values(offerOf(scene, instance, false)));
  };

  it("grows with the data that a move would copy", () => {
    const each = { a: { says: { dataBytes: 2 ** 33 } } };
    const spec = { storage: { size: "100Gi" } };
    expect([offer({ each, spec }), offer({ each, spec, local: true })]).toEqual([
      ["postgres", "30"],
      ["postgres", "194"],
    ]);
  });

  it("stands on a node that Amarre has tainted, so that a degraded Cluster hears of a deadline", () => {
    const on = (site: object) => offer({ each: { a: { site }, c: { healthy: false } } })[0];
    expect([on({ leaving: true }), on({ leaving: true, drainTaint: "another" })]).toEqual(["postgres", null]);
  });

  it("is withdrawn while the Cluster is degraded, but not for its own move", () => {
    expect(offer({ each: { c: { healthy: false } } })).toEqual([null, null]);
    expect(offer({ wanted: 4 })).toEqual([null, null]);
    expect(offer({ ids: "abcd", status: accepted("b"), each: { b: asked, d: { healthy: false } } })[0]).toBe(
      "postgres",
    );
  });
});
