import { messageOf } from "../../kube/errors.ts";
import type { AgentEnvironment } from "../agent-environment.ts";
import { warner } from "./log.ts";
import { selectOne, withSession } from "./session.ts";

const lagQuery = `
  SELECT CASE WHEN pg_is_in_recovery()
              THEN (SELECT greatest(latest_end_lsn, flushed_lsn) - pg_last_wal_replay_lsn()
                    FROM pg_stat_wal_receiver WHERE status = 'streaming')
              ELSE 0 END::text AS lag`;

/** What the Cluster's `probes` ask beyond the agent's own judgement. It comes as the query of the kubelet's request. */
export function readinessDemands(env: AgentEnvironment): (query: URLSearchParams) => Promise<boolean> {
  const warn = warner();
  let started = false;
  async function meets(query: URLSearchParams, probe: "startup" | "readiness"): Promise<boolean> {
    if (!query.has(probe)) return true;
    const { lag } = await withSession(env, {}, (session) => selectOne<{ lag: string | null }>(session, lagQuery));
    if (query.get(probe) !== "streaming") return true;
    return lag !== null && Number(lag) <= Number(query.get(`${probe}Lag`) ?? Number.POSITIVE_INFINITY);
  }
  return async (query) => {
    try {
      started ||= await meets(query, "startup");
      return started && (await meets(query, "readiness"));
    } catch (error) {
      warn(`the readiness probe failed: ${messageOf(error)}`);
      return false;
    }
  };
}
