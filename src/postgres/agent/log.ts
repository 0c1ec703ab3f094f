/** One JSON line on stdout. PostgreSQL's own log goes to stderr. */
export function log(level: "info" | "warn" | "error", msg: string): void {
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
