import type { Cluster } from "./cluster.ts";
import { type Initdb, sourceOf } from "./cluster-bootstrap.ts";
import { majorAskedBy } from "./cluster-version.ts";

type Seen = Pick<Cluster, "spec" | "status">;

/** It travels beside the authority record, which the agents read at each change. */
const mostBootstrapBytes = 256 * 1024;

/** The agent chooses the folders, the superuser and how it logs in, and needs initdb to run to its end. */
const reservedOption = /^(-[DXUAWVsS?]|--(pgd|wald|u|au|pw|ve?rs|sh|sy|h))/;

export function* bootstrapFaults(cluster: Seen): Generator<string> {
  const { bootstrap, externalClusters = [] } = cluster.spec;
  const { initdb, pg_basebackup: copy } = bootstrap;
  const ways = (["initdb", "pg_basebackup", "recovery"] as const).filter((way) => bootstrap[way]);
  if (ways.length > 1) yield `spec.bootstrap: ${ways.join(" and ")} exclude each other`;
  if (JSON.stringify(bootstrap).length > mostBootstrapBytes) {
    yield "spec.bootstrap is over 256 KiB: put long SQL in a ConfigMap, and name it in postInitApplicationSQLRefs";
  }
  if (initdb) for (const fault of initdbFaults(initdb, majorAskedBy(cluster))) yield `spec.bootstrap.initdb.${fault}`;
  // The source may be taken out of the manifest once it has been copied.
  if (copy && !cluster.status?.systemID && !sourceOf(cluster)?.connectionParameters) {
    yield `spec.bootstrap.pg_basebackup.source: externalClusters has no entry ${copy.source} with connectionParameters`;
  }
  for (const [index, { name, connectionParameters = {} }] of externalClusters.entries()) {
    const field = `spec.externalClusters[${index}]`;
    if (externalClusters.findIndex((other) => other.name === name) < index) yield `${field}: ${name} is listed twice`;
    for (const keyword of Object.keys(connectionParameters)) {
      if (!/^[a-z_]+$/.test(keyword))
        yield `${field}.connectionParameters: ${JSON.stringify(keyword)} is not a keyword`;
      if (/password$/.test(keyword)) {
        yield `${field}.connectionParameters.${keyword} is not supported: name a Secret in the entry's password`;
      }
    }
  }
}

function* initdbFaults(initdb: Initdb, major: number | undefined): Generator<string> {
  const { localeProvider, walSegmentSize = 16 } = initdb;
  const providers = { icuLocale: "icu", icuRules: "icu", builtinLocale: "builtin" } as const;
  for (const field of ["icuLocale", "icuRules", "builtinLocale"] as const) {
    if (initdb[field] && localeProvider !== providers[field])
      yield `${field} needs localeProvider: ${providers[field]}`;
  }
  if (localeProvider === "builtin" && major === 16) yield "localeProvider: builtin needs PostgreSQL 17 or later";
  if (!Number.isInteger(Math.log2(walSegmentSize))) yield "walSegmentSize must be a power of two";
  if (/^template[01]$/.test(initdb.database)) yield "database cannot be one of PostgreSQL's templates";
  for (const [index, option] of initdb.options?.entries() ?? []) {
    if (option.startsWith("--wal-s")) yield `options[${index}]: use walSegmentSize`;
    // They would only reach a configuration file that the agent does not use.
    if (/^(-[cT]|--(se|t))/.test(option)) yield `options[${index}]: use postgresql.parameters`;
    if (reservedOption.test(option)) yield `options[${index}]: ${option.split("=")[0]} is the operator's to set`;
  }
}
