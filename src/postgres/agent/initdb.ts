import type { Initdb } from "../protocol/settings.ts";
import { run } from "./programs.ts";
import type { NewData } from "./volume.ts";

export async function runInitdb(spec: Initdb, { folder, walFolder }: NewData, signal: AbortSignal): Promise<void> {
  const valued = {
    pgdata: folder,
    waldir: walFolder,
    username: "postgres",
    "auth-local": "trust",
    "auth-host": "reject",
    encoding: spec.encoding ?? "UTF8",
    locale: spec.locale ?? "C",
    "lc-collate": spec.localeCollate,
    "lc-ctype": spec.localeCType,
    "locale-provider": spec.localeProvider,
    "icu-locale": spec.icuLocale,
    "icu-rules": spec.icuRules,
    "builtin-locale": spec.builtinLocale,
    "wal-segsize": spec.walSegmentSize,
  };
  const options = Object.entries(valued).flatMap(([name, value]) => (value ? [`--${name}=${value}`] : []));
  await run("initdb", [...options, "--no-sync", ...(spec.options ?? [])], signal);
  if (spec.dataChecksums !== undefined) await setChecksums(folder, spec.dataChecksums, signal);
}

/** initdb's own default and options for this differ between major versions. */
async function setChecksums(folder: string, wanted: boolean, signal: AbortSignal): Promise<void> {
  const enabled = !/checksum version:\s+0/.test(await run("pg_controldata", ["--pgdata", folder], signal));
  if (enabled === wanted) return;
  await run("pg_checksums", [wanted ? "--enable" : "--disable", "--no-sync", `--pgdata=${folder}`], signal);
}
