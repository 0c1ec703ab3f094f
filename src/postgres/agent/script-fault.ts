import pg from "pg";
import { messageOf } from "../../kube/errors.ts";

/**
 * Why a script from a Secret failed, without its text. PostgreSQL quotes the word that it stumbles on, which may be a
 * password, or after a stray quote all the rest of the script.
 */
export function secretScriptFault(error: unknown, sql: string): string {
  const position = error instanceof pg.DatabaseError ? Number(error.position ?? 0) : 0;
  const line = [...sql].slice(0, position).filter((character) => character === "\n").length + 1;
  return `${messageOf(error).replace(/".*"/s, '"…"')}${position > 0 ? `, on line ${line}` : ""}`;
}
