/**
 * How PostgreSQL's commands reach the archivist: through files in the run folder, which is `$PGHOST`. A shell costs a
 * hundredth of what starting Node for each segment would.
 */

export function mailbox(runFolder: string) {
  return {
    /** An empty file for each name that PostgreSQL may forget. */
    archived: `${runFolder}/wal/archived`,
    /** Why nothing is archived. */
    fault: `${runFolder}/wal/fault`,
    /** The server is stopping, and must not wait for the store. */
    halt: `${runFolder}/wal/halt`,
    requests: `${runFolder}/wal/requests`,
  };
}

const files = mailbox("$PGHOST");

/** A status above 125 is fatal to the process that ran the command. To recovery, any other means the end of WAL. */
export const fatalStatus = 126;

const pause = `kill -0 $PPID || exit ${fatalStatus}; n=$((n+1)); if [ $n -lt 100 ]; then sleep 0.01; else sleep 0.25; fi`;

export const archiveCommand = [
  `n=0; until [ -e "${files.archived}/%f" ]; do`,
  `if [ -e "${files.halt}" ]; then echo "%f is left for the next primary to archive" >&2; exit ${fatalStatus}; fi;`,
  `if [ -s "${files.fault}" ]; then cat "${files.fault}" >&2; exit 1; fi;`,
  `${pause}; done`,
].join(" ");

/** It asks in the file `ask`, with its process ID and the name. The answer is a status, and a path or a reason. */
export const restoreCommand = [
  `a="${files.requests}/$$"; rm -f "$a"; echo "$$ %f" > "${files.requests}/ask" || exit ${fatalStatus};`,
  `n=0; until [ -s "$a" ]; do ${pause}; done; read -r status rest < "$a"; rm -f "$a";`,
  `if [ "$status" = 0 ]; then mv "$rest" "%p" || exit ${fatalStatus}; else [ -z "$rest" ] || echo "error: $rest" >&2; exit "$status"; fi`,
].join(" ");
