/** All that an agent can ask of its archivist. */
import { mkdir, rm } from "node:fs/promises";
import { isDeepStrictEqual } from "node:util";
import type { AgentEnvironment } from "../../agent-environment.ts";
import type { Attempt, BaseBackup, Ending, Span } from "../archive/backup-info.ts";
import { planRecovery, type Request } from "../archive/recovery-plan.ts";
import { mailbox } from "../mailbox.ts";
import type { Access } from "../store/bucket.ts";
import { awaitWal, beginBackup, copyBase, endBackup } from "./base-backup.ts";
import { fetchBase } from "./base-restore.ts";
import { Fetcher, type Fetching } from "./fetcher.ts";
import { Keeper, type Keeping } from "./keeper.ts";
import { Shipper, type Shipping } from "./shipper.ts";
import { folderFor } from "./stores.ts";

export interface Duties {
  readonly shipping?: Shipping | undefined;
  readonly keeping?: Keeping | undefined;
  readonly fetching?: Fetching | undefined;
}

/** Keeps one worker running for the latest duty. The next begins when the last has ended. */
function post<Duty, Worker extends { run(): Promise<void> }>(
  hire: (duty: Duty, signal: AbortSignal) => Worker | Promise<Worker>,
): (duty: Duty | undefined) => Promise<Worker | undefined> {
  let held: { duty: Duty; worker: Worker; stop: AbortController; ended: Promise<void> } | undefined;
  return async (duty) => {
    if (isDeepStrictEqual(duty, held?.duty)) return held?.worker;
    held?.stop.abort();
    await held?.ended;
    held = undefined;
    if (duty === undefined) return undefined;
    const stop = new AbortController();
    const worker = await hire(duty, stop.signal);
    // A worker's own failure ends the process, and the agent starts another.
    held = { duty, worker, stop, ended: worker.run() };
    return worker;
  };
}

export function callsFor(env: AgentEnvironment) {
  const posts = {
    shipping: post(async (duty: Shipping, signal) => {
      // What another store holds says nothing about this one.
      const { archived } = mailbox(env.runFolder);
      await rm(archived, { recursive: true, force: true });
      await mkdir(archived, { recursive: true });
      return new Shipper(env, duty, signal);
    }),
    keeping: post((duty: Keeping, signal) => new Keeper(env, duty, signal)),
    fetching: post((duty: Fetching, signal) => new Fetcher(env, duty, signal)),
  };
  return {
    /** Says what is to go on in the background, and gives how that stands. */
    tend: async (duties: Duties) => ({
      shipping: (await posts.shipping(duties.shipping))?.outcome,
      inventory: (await posts.keeping(duties.keeping))?.inventory,
      fetchFault: (await posts.fetching(duties.fetching))?.fault,
    }),
    beginBackup: ({ duty, name }: { duty: Shipping; name: string }, signal: AbortSignal) =>
      beginBackup(env, duty, name, signal),
    copyBase: ({ access, attempt, fast }: { access: Access; attempt: Attempt; fast: boolean }, signal: AbortSignal) =>
      copyBase(env, access, attempt, fast, signal),
    awaitWal: ({ duty, span }: { duty: Shipping; span: Span }, signal: AbortSignal) =>
      awaitWal(env, duty, span, signal),
    endBackup: (asked: { access: Access; attempt: Attempt; ending: Ending }, signal: AbortSignal) =>
      endBackup(asked.access, asked.attempt, asked.ending, signal),
    planRecovery: async ({ access, request }: { access: Access; request: Request }, signal: AbortSignal) =>
      planRecovery(await folderFor(access), request, signal),
    fetchBase: (asked: { access: Access; backup: BaseBackup; target: string }, signal: AbortSignal) =>
      fetchBase(asked.access, asked.backup, asked.target, signal),
  };
}

export type Calls = ReturnType<typeof callsFor>;

export type Question =
  | { readonly id: number; readonly call: keyof Calls; readonly argument: never }
  | { readonly id: number; readonly call: "cancel" };

export type Answer =
  | { readonly id: number; readonly value: never }
  /** `lasting` means that the same call would fail again. */
  | { readonly id: number; readonly error: string; readonly lasting: boolean };
