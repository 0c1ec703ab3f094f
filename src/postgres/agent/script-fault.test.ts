import pg from "pg";
import { expect, it } from "vitest";
import { secretScriptFault } from "./script-fault.ts";

it("an error in a Secret's script gives its line, and none of its text", () => {
  const sql = `SELECT 1;\nCREATE ROLE a PASSWORD 'hunter2;\nCREATE ROLE "b";`;
  const start = sql.indexOf("'");
  const error = new pg.DatabaseError(`unterminated quoted string at or near "${sql.slice(start)}"`, 0, "error");
  error.position = String(start + 1);
  expect(secretScriptFault(error, sql)).toBe('unterminated quoted string at or near "…", on line 2');
});
