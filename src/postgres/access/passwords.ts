import { createHash, createHmac, pbkdf2Sync, randomBytes } from "node:crypto";
import type { Secret } from "../../kube/generated/core.ts";
import { textOf } from "./declaration.ts";

const scram = /^SCRAM-SHA-256\$(\d+):([A-Za-z0-9+/=]+)\$[A-Za-z0-9+/=]+:[A-Za-z0-9+/=]+$/;
const md5 = /^md5[0-9a-f]{32}$/;
const iterations = 4096;
/** PostgreSQL's clients and poolers refuse longer ones. */
const longestPassword = 1024;

/** The password in a role's Secret. No error quotes a value, since a password may have been put under the wrong key. */
export function passwordIn(secret: Secret | undefined, name: string, role: string): string {
  if (!secret) throw new Error(`the Secret ${name} does not exist`);
  if (textOf(secret, "username") !== role) throw new Error(`the username in the Secret ${name} must be ${role}`);
  const password = textOf(secret, "password");
  if (password === "") throw new Error(`the Secret ${name} has no password`);
  if (password.includes("\0") || Buffer.byteLength(password) > longestPassword) {
    throw new Error(`the password in the Secret ${name} must have at most ${longestPassword} bytes, and no NUL`);
  }
  return password;
}

/**
 * What PostgreSQL stores for a password (RFC 5803), so that the password itself never reaches the server.
 * It gives `known` back if that stands for the same password, so that nothing is rewritten.
 */
export function verifierFor(password: string, known?: string | null): string {
  if (scram.test(password) || md5.test(password)) return password;
  const salt = scram.exec(known ?? "")?.[2];
  // Never with the known number of iterations: a role may set its own, high enough to stall the agent.
  if (known && salt && verifierOf(password, Buffer.from(salt, "base64")) === known) return known;
  return verifierOf(password, randomBytes(16));
}

function verifierOf(password: string, salt: Buffer): string {
  const salted = pbkdf2Sync(prepared(password), salt, iterations, 32, "sha256");
  const key = (name: string): Buffer => createHmac("sha256", salted).update(name).digest();
  const storedKey = createHash("sha256").update(key("Client Key")).digest("base64");
  return `SCRAM-SHA-256$${iterations}:${salt.toString("base64")}$${storedKey}:${key("Server Key").toString("base64")}`;
}

/** SASLprep (RFC 4013) but for its rules on direction. As in libpq, a password that it refuses is used as it is. */
function prepared(password: string): string {
  const mapped = password
    .replaceAll(/[\u00A0\u1680\u2000-\u200B\u202F\u205F\u3000]/g, " ")
    .replaceAll(/[\u00AD\u1806\u2060\uFEFF]|\u034F|\u200C|\u200D|[\u180B-\u180D]|[\uFE00-\uFE0F]/g, "");
  const refused = mapped === "" || /[\p{C}\p{Zl}\p{Zp}\u{1F000}-\u{1FFFF}]/u.test(mapped);
  return refused ? password : mapped.normalize("NFKC");
}
