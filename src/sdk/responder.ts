import { durationMs } from "../kube/duration.ts";
import { messageOf } from "../kube/errors.ts";
import type { Kind, Stored } from "../kube/kind.ts";
import type { Context } from "./context.ts";
import { type Controller, controller, type Requeue, type Result } from "./controller.ts";
import type { Access, Returns } from "./declaration.ts";
import { Handover, handoverTiming } from "./handover.ts";
import { trueCondition } from "./resource.ts";
import { timestamp } from "./status.ts";

/** Where a Handover stands. Each text is for people, and becomes `status.message`. */
export type Answer =
  | ({ readonly working: string } & Requeue)
  /** Nothing that is needed remains on the node. Final. */
  | { readonly completed: string }
  /** Final. `retryAfter` is when it is worth asking again; the default is `"5m"`. */
  | { readonly refused: string; readonly retryAfter?: string };

export interface ResponderOptions<Read extends Kind, Write extends Kind> extends Access<Read, Write> {
  /**
   * Takes the next step and says where things stand. Like a reconcile, it runs again when what it read changes, after
   * a restart and at each heartbeat, so it must work from what it observes.
   */
  readonly respond: (
    handover: Stored<Handover>,
    context: NoInfer<Context<typeof Handover | Read, Write>>,
  ) => Answer | Promise<Answer>;
  /**
   * Leaves things safe, however far `respond` came. It runs after a refusal, and when the Handover is deleted, which
   * before `Completed` is a cancellation. The Handover stays while this throws or asks `again`.
   */
  readonly cleanUp?: (
    handover: Stored<Handover>,
    context: NoInfer<Context<typeof Handover | Read, Write>>,
  ) => Returns<Requeue>;
}

/** Declares the controller that answers for pods annotated `amarre.dev/handover: <name>`. */
export function responder<Read extends Kind = never, Write extends Kind = never>(
  name: string,
  { respond, cleanUp, ...access }: ResponderOptions<Read, Write>,
): Controller {
  return controller(Handover, {
    ...access,
    name: `${name}-handovers`,
    filter: ({ spec }) => spec.responder === name,
    // One slow answer must not silence the heartbeats of the others.
    concurrency: 32,
    finalizer: "amarre.dev/handover",
    finalize: cleanUp,
    async reconcile(handover, context) {
      if (trueCondition(handover, "Completed")) return;
      if (trueCondition(handover, "Refused")) return cleanUp?.(handover, context);
      const answer = await whileBeating(handover, context, async () => respond(handover, context));
      const report = reportOf(answer, handover, new Date());
      const [type, message] = stateOf(answer);
      if (!trueCondition(handover, type)) context.event(type, message, { warning: type === "Refused" });
      return report;
    },
  });
}

/** A long step keeps the heartbeat going. A step that keeps failing does not, and so the requester gives up. */
async function whileBeating<T>(
  { metadata }: Stored<Handover>,
  { client, log, signal }: Pick<Context, "client" | "log" | "signal">,
  step: () => Promise<T>,
): Promise<T> {
  const timer = setInterval(() => {
    const beat = { metadata: { uid: metadata.uid }, status: { heartbeat: timestamp(new Date()) } };
    if (signal.aborted) return clearInterval(timer);
    client
      .patch(Handover, metadata, beat, { subresource: "status", signal })
      .catch((error: unknown) => log.warn({ error: messageOf(error) }, "the heartbeat was not written"));
  }, handoverTiming.beatMs);
  return step().finally(() => clearInterval(timer));
}

function stateOf(answer: Answer): readonly ["Accepted" | "Refused" | "Completed", string] {
  if ("working" in answer) return ["Accepted", answer.working];
  return "refused" in answer ? ["Refused", answer.refused] : ["Completed", answer.completed];
}

function reportOf(answer: Answer, { status }: Handover, now: Date): Result<typeof Handover> {
  const [type, message] = stateOf(answer);
  const conditions = { Accepted: { status: false, reason: type }, [type]: { status: true, reason: type, message } };
  if (!("working" in answer)) {
    const waitMs = "refused" in answer ? durationMs(answer.retryAfter ?? "5m") : undefined;
    const retryAfter = waitMs === undefined ? undefined : timestamp(new Date(now.getTime() + waitMs));
    return { conditions, status: { message, retryAfter, heartbeat: timestamp(now) } };
  }
  // Each write runs the responder again, so the heartbeat is renewed only when it is due.
  const ageMs = now.getTime() - Date.parse(status?.heartbeat ?? "");
  const isFresh = ageMs >= 0 && ageMs < handoverTiming.beatMs;
  const { again = Number.POSITIVE_INFINITY } = answer;
  return {
    conditions,
    status: { message, ...(!isFresh && { heartbeat: timestamp(now) }) },
    again: Math.min(
      typeof again === "string" ? durationMs(again) : again,
      handoverTiming.beatMs - (isFresh ? ageMs : 0),
    ),
  };
}
