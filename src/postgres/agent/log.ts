const silenced = { error: ["info", "warn"], warning: ["info"] }[process.env.AMARRE_LOG_LEVEL ?? ""] ?? [];

/** One JSON line on stdout. PostgreSQL's own log goes to stderr. */
export function log(level: "info" | "warn" | "error", msg: string): void {
  if (silenced.includes(level)) return;
  process.stdout.write(`${JSON.stringify({ level, time: new Date().toISOString(), logger: "agent", msg })}\n`);
}

/** Logs a recurring failure once, until its text changes. */
export function warner(): (message: string | undefined) => void {
  let last: string | undefined;
  return (message) => {
    if (message !== undefined && message !== last) log("warn", message);
    last = message;
  };
}
