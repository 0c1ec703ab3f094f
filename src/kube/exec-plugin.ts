import { spawn } from "node:child_process";
import { once } from "node:events";
import { resolve } from "node:path";
import { text } from "node:stream/consumers";
import { z } from "zod";
import type { ExpiringIdentity } from "./connection.ts";
import { codeOf, messageOf } from "./errors.ts";

export const ExecPlugin = z.object({
  apiVersion: z.string(),
  command: z.string(),
  args: z.array(z.coerce.string()).nullish(),
  env: z.array(z.object({ name: z.string(), value: z.coerce.string() })).nullish(),
  installHint: z.string().nullish(),
  interactiveMode: z.enum(["Never", "IfAvailable", "Always"]).nullish(),
  provideClusterInfo: z.boolean().nullish(),
});

const Reply = z.object({
  status: z.object({
    token: z.string().optional(),
    clientCertificateData: z.string().optional(),
    clientKeyData: z.string().optional(),
    expirationTimestamp: z.string().nullish(),
  }),
});

/** Long enough for a person to finish a browser login. */
const timeoutMs = 300_000;

/** Runs a kubeconfig's credential plugin, such as `aws eks get-token` or `kubelogin`. */
export async function runExecPlugin(
  plugin: z.infer<typeof ExecPlugin>,
  directory: string,
  env: NodeJS.ProcessEnv,
  cluster: object,
): Promise<ExpiringIdentity> {
  const failure = (why: string): Error => new Error(`credential plugin ${plugin.command}: ${why}`);
  const interactive = plugin.interactiveMode !== "Never" && process.stdin.isTTY === true;
  if (plugin.interactiveMode === "Always" && !interactive) throw failure("it needs a terminal");
  const spec = { interactive, ...(plugin.provideClusterInfo && { cluster }) };
  const command = /[\\/]/.test(plugin.command) ? resolve(directory, plugin.command) : plugin.command;
  const child = spawn(command, plugin.args ?? [], {
    stdio: [interactive ? "inherit" : "ignore", "pipe", "inherit"],
    signal: AbortSignal.timeout(timeoutMs),
    env: {
      ...env,
      ...Object.fromEntries((plugin.env ?? []).map(({ name, value }) => [name, value])),
      KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion: plugin.apiVersion, kind: "ExecCredential", spec }),
    },
  });
  const [output] = await Promise.all([text(child.stdout), once(child, "close")]).catch((error: unknown) => {
    throw failure(codeOf(error) === "ENOENT" ? `not found. ${plugin.installHint ?? "Install it."}` : messageOf(error));
  });
  if (child.exitCode !== 0) throw failure(`ended with ${child.exitCode ?? child.signalCode}`);

  const status = statusIn(output);
  if (!status?.token && !status?.clientCertificateData) throw failure("printed no token and no certificate");
  return {
    token: status.token,
    cert: status.clientCertificateData,
    key: status.clientKeyData,
    expiresAtMs: status.expirationTimestamp ? Date.parse(status.expirationTimestamp) - 10_000 : undefined,
  };
}

function statusIn(output: string): z.infer<typeof Reply>["status"] | undefined {
  try {
    return Reply.parse(JSON.parse(output)).status;
  } catch {
    // The parser's own message would quote the output, which may hold a token.
    return undefined;
  }
}
