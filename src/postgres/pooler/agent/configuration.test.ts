import { expect, it } from "vitest";
import { pgbouncerFiles } from "./configuration.ts";

it("a comment in authQuery does not swallow the conditions on later lines", () => {
  const authQuery = "SELECT * FROM lookup($1) -- who's there\n  WHERE usename <> 'a--b'";
  const pool = { type: "rw", poolMode: "session", paused: false, metricsTls: false } as const;
  const settings = { version: 1, digest: "", ...pool, parameters: {}, hba: [], authQuery } as const;
  const tls = { clientTls: { cert: "", key: "" }, clientCa: "", serverTls: undefined, serverCa: "" };
  const credentials = { ...tls, user: "finder", password: undefined };
  const site = { folder: "/run", listen: "*", port: 5432, hasAuthDatabase: true };
  const files = pgbouncerFiles(site, { settings, credentials, servers: [], verifiers: {} });
  expect(files["pgbouncer.ini"]).toContain("auth_query = SELECT * FROM lookup($1) WHERE usename <> 'a--b'\n");
});
