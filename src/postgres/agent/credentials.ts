import { createHash, createHmac, pbkdf2Sync, randomBytes } from "node:crypto";
import { readFile, realpath } from "node:fs/promises";
import { createSecureContext } from "node:tls";
import { isDeepStrictEqual } from "node:util";
import { unlessMissing } from "../../kube/files.ts";
import { type AgentEnvironment, credentialFiles } from "../agent-environment.ts";
import { replaceFile } from "./files.ts";

export type Credentials = Readonly<Record<keyof typeof credentialFiles, string>>;

/**
 * Reads the mounted Secrets, and gives `known` itself back if nothing has changed.
 * PostgreSQL refuses a key that others can read, so it gets private copies.
 */
export async function loadCredentials(env: AgentEnvironment, known?: Credentials): Promise<Credentials> {
  // The kubelet swaps this link to change all the files at once.
  const folder = (await unlessMissing(realpath(`${env.credentialsFolder}/..data`))) ?? env.credentialsFolder;
  const read = (file: keyof Credentials): Promise<string> => readFile(`${folder}/${credentialFiles[file]}`, "utf8");
  const credentials = {
    ca: await read("ca"),
    serverCert: await read("serverCert"),
    serverKey: await read("serverKey"),
    clientCert: await read("clientCert"),
    clientKey: await read("clientKey"),
    username: await read("username"),
    password: await read("password"),
  };
  if (known && isDeepStrictEqual(known, credentials)) return known;
  createSecureContext({ cert: credentials.serverCert, key: credentials.serverKey });
  createSecureContext({ cert: credentials.clientCert, key: credentials.clientKey });
  for (const file of ["ca", "serverCert", "serverKey", "clientCert", "clientKey"] as const) {
    await replaceFile(`${env.runFolder}/${credentialFiles[file]}`, credentials[file]);
  }
  return credentials;
}

/** What PostgreSQL stores for a password (RFC 5803), so that the password itself never reaches the server. */
export function scramVerifier(password: string): string {
  const [salt, iterations] = [randomBytes(16), 4096];
  const salted = pbkdf2Sync(password.normalize("NFKC"), salt, iterations, 32, "sha256");
  const key = (name: string): Buffer => createHmac("sha256", salted).update(name).digest();
  const storedKey = createHash("sha256").update(key("Client Key")).digest("base64");
  return `SCRAM-SHA-256$${iterations}:${salt.toString("base64")}$${storedKey}:${key("Server Key").toString("base64")}`;
}
