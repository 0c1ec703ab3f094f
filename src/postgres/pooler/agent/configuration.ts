import type { Address } from "../../protocol/authority.ts";
import { defaultAuthQuery, type PoolerSettings, poolerUser } from "../contract.ts";
import type { PoolerCredentials } from "./credentials.ts";

export interface Configuration {
  readonly settings: PoolerSettings;
  readonly credentials: PoolerCredentials;
  readonly servers: readonly Address[];
  /** Verifiers by role, where PgBouncer cannot look them up itself. */
  readonly verifiers: Readonly<Record<string, string>>;
}

/** Where one PgBouncer process keeps its files, and where it listens. */
export interface Site {
  readonly folder: string;
  readonly listen: string;
  readonly port: number;
  /** Before 1.19, PgBouncer runs `auth_query` in each client's own database, where no lookup function is. */
  readonly hasAuthDatabase: boolean;
}

export const authUserOf = ({ settings, credentials }: Pick<Configuration, "settings" | "credentials">): string =>
  settings.parameters.auth_user || credentials.user;

export const needsVerifiers = ({ hasAuthDatabase }: Site, { authQuery }: PoolerSettings): boolean =>
  !hasAuthDatabase && !authQuery;

/** PgBouncer's files, by name. `pgbouncer.ini` comes last, since it names the others. */
export function pgbouncerFiles(site: Site, configuration: Configuration): Record<string, string> {
  const { settings, credentials, servers, verifiers } = configuration;
  const { clientTls, serverTls, password } = credentials;
  const { ignore_startup_parameters: ignored, ...asked } = settings.parameters;
  const passwords = { ...verifiers, ...(password && { [authUserOf(configuration)]: password }) };
  const files = {
    auth_file: Object.entries(passwords)
      .filter((entry) => !/[\r\n]/.test(entry.join("")))
      .map((entry) => `${entry.map((text) => `"${text.replaceAll('"', '""')}"`).join(" ")}\n`)
      .join(""),
    // `md5` means SCRAM for each role that has a SCRAM verifier.
    auth_hba_file: [...everywhere(poolerUser, "reject"), ...settings.hba, ...everywhere("all", "md5"), ""].join("\n"),
    client_tls_cert_file: clientTls.cert,
    client_tls_key_file: clientTls.key,
    client_tls_ca_file: credentials.clientCa,
    server_tls_ca_file: credentials.serverCa,
    ...(serverTls && { server_tls_cert_file: serverTls.cert, server_tls_key_file: serverTls.key }),
  };
  const looksUp = !needsVerifiers(site, settings);
  const parameters = {
    auth_type: "hba",
    client_tls_sslmode: "prefer",
    server_tls_sslmode: "verify-ca",
    log_stats: "0",
    // PgBouncer's own 15 s would turn one refused connection into 15 s of errors.
    server_login_retry: "0.5",
    ...asked,
    ignore_startup_parameters: ["extra_float_digits", "options", ...(ignored ? [ignored] : [])].join(","),
    pool_mode: settings.poolMode,
    listen_addr: site.listen,
    listen_port: String(site.port),
    unix_socket_dir: site.folder,
    auth_user: looksUp ? authUserOf(configuration) : undefined,
    auth_query: looksUp ? oneLine(settings.authQuery || defaultAuthQuery) : undefined,
    auth_dbname: site.hasAuthDatabase ? "postgres" : undefined,
    ...Object.fromEntries(Object.keys(files).map((name) => [name, `${site.folder}/${name}`])),
  };
  // With no instance to use, it dials a socket that does not exist, which fails at once.
  const hosts = servers.map(({ host }) => host).join(",") || `${site.folder}/nowhere`;
  const lines = [
    "[databases]",
    `* = host=${hosts} port=${servers[0]?.port ?? site.port}`,
    "[pgbouncer]",
    ...Object.entries(parameters).flatMap(([name, value]) => (value === undefined ? [] : `${name} = ${value}`)),
  ];
  return { ...files, "pgbouncer.ini": `${lines.join("\n")}\n` };
}

/** A `--` comment is taken out, since it would swallow the lines after it. */
function oneLine(sql: string): string {
  return sql.replaceAll(/('[^']*'|"[^"]*"|\/\*[\s\S]*?\*\/)|--[^\r\n]*/g, "$1").replaceAll(/\s*[\r\n]\s*/g, " ");
}

function everywhere(user: string, method: string): string[] {
  return ["0.0.0.0/0", "::/0"].map((addresses) => `host all ${user} ${addresses} ${method}`);
}
