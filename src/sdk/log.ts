import { destination, pino, stdTimeFunctions } from "pino";

type Write = (fields: object | string, message?: string) => void;

/** Structured logs: `log.info({ node }, "launched")`. */
export interface Logger {
  readonly debug: Write;
  readonly info: Write;
  readonly warn: Write;
  readonly error: Write;
  child(fields: object): Logger;
}

/** One JSON object a line on stderr, at the level in `LOG_LEVEL`. */
export function createLogger(name: string, level = process.env.LOG_LEVEL || "info"): Logger {
  if (!/^(debug|info|warn|error|silent)$/.test(level)) {
    throw new Error(`LOG_LEVEL is "${level}"; use debug, info, warn, error or silent`);
  }
  const formatters = { level: (label: string) => ({ level: label }) };
  return pino({ base: { name }, level, formatters, timestamp: stdTimeFunctions.isoTime }, destination(2));
}
