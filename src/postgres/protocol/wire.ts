import { z } from "zod";
import { formatLsn, lsnPattern, parseLsn } from "./position.ts";

export const lsn = z.string().regex(lsnPattern).transform(parseLsn);

/** The name of an instance's slot and of its replication connection. It holds the UID of the instance's volume. */
export const instanceId = z.string().regex(/^amarre_[0-9]+_[0-9a-f]{32}$/);
export type InstanceId = string;

export function instanceIdOf(serial: number, volumeUid: string): InstanceId {
  return `amarre_${serial}_${volumeUid.replaceAll("-", "")}`;
}

export function encode(value: object): string {
  return JSON.stringify(value, (_, field: unknown) => (typeof field === "bigint" ? formatLsn(field) : field));
}

export function decode<Schema extends z.ZodType>(what: string, schema: Schema, text = ""): z.output<Schema> {
  let json: unknown;
  try {
    json = JSON.parse(text);
  } catch {
    throw new Error(`${what} is not JSON`);
  }
  const { success, data, error } = schema.safeParse(json);
  if (success) return data;
  const [issue] = error.issues;
  if (issue?.path[0] === "version") throw new Error(`${what} is in a format that this version of Amarre cannot read`);
  throw new Error(`${what} is damaged: ${issue?.path.join(".")}: ${issue?.message}`);
}
