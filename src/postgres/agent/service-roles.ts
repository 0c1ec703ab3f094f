import { type AgentEnvironment, replicationUser } from "../agent-environment.ts";
import { metricsUser } from "../metrics/query.ts";
import { poolerUser } from "../pooler/contract.ts";
import { withSession } from "./session.ts";

/** Whoever made a role of that name earlier may have given it more. */
const plainRole = (name: string): string => `
  DO $$ BEGIN CREATE ROLE ${name}; EXCEPTION WHEN duplicate_object THEN NULL; END $$;
  ALTER ROLE ${name} LOGIN INHERIT NOSUPERUSER NOCREATEDB NOCREATEROLE NOREPLICATION NOBYPASSRLS PASSWORD NULL;
  GRANT CONNECT ON DATABASE postgres TO ${name};`;

const statements = `${plainRole(metricsUser)}
  GRANT pg_monitor TO ${metricsUser};
  ${plainRole(poolerUser)}
  CREATE OR REPLACE FUNCTION public.user_search(uname text) RETURNS TABLE (usename name, passwd text)
    LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
    AS 'SELECT rolname, rolpassword FROM pg_authid
        WHERE rolname = uname AND rolcanlogin AND (rolvaliduntil > now()) IS NOT FALSE';
  REVOKE ALL ON FUNCTION public.user_search(text) FROM PUBLIC;
  GRANT USAGE ON SCHEMA public TO ${poolerUser};
  GRANT EXECUTE ON FUNCTION public.user_search(text) TO ${poolerUser};
  GRANT EXECUTE ON FUNCTION pg_switch_wal() TO ${replicationUser};`;

/** Makes the roles of the metrics and of Poolers, and lets a standby end the segment that its backup needs. */
export async function makeServiceRoles(env: AgentEnvironment): Promise<void> {
  await withSession(env, {}, (session) => session.query(statements));
}
