import { randomBytes, timingSafeEqual } from "node:crypto";
import { z } from "zod";
import { sha256 } from "../image/layer.ts";
import { readStored, writeStored } from "./stored.ts";

/** The token in the file at `path`, made on first use. It stays the same over restarts, so its holders need none. */
export async function keepToken(path: string): Promise<string> {
  const kept = await readStored(path, z.object({ token: z.string() }));
  if (kept) return kept.token;
  const token = randomBytes(32).toString("hex");
  await writeStored(path, { token });
  return token;
}

/** Takes the same time wherever the two differ. */
export function isSecret(offered: string | undefined, secret: string): boolean {
  return timingSafeEqual(Buffer.from(sha256(offered ?? "")), Buffer.from(sha256(secret)));
}
