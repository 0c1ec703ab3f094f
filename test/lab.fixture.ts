/** The built `amarre` command and real kubectl, pointed at one home. */
import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtemp, rm } from "node:fs/promises";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { packagePath } from "../src/image/package-root.ts";
import { type Home, homeAt } from "../src/lab/home.ts";
import { whyNoRealNodes } from "../src/lab/node/obstacle.ts";

export interface Outcome {
  readonly code: number | null;
  readonly stdout: string;
  readonly stderr: string;
}

export interface CommandOptions {
  readonly input?: string;
  readonly env?: NodeJS.ProcessEnv;
  readonly cwd?: string;
}

export async function attempt(
  program: string,
  args: readonly string[],
  options: CommandOptions = {},
): Promise<Outcome> {
  const child = spawn(program, args, { cwd: options.cwd, env: { ...process.env, ...options.env } });
  child.stdin.end(options.input);
  const [stdout, stderr, [code]] = await Promise.all([text(child.stdout), text(child.stderr), once(child, "close")]);
  return { code, stdout, stderr };
}

/** Returns the output, and throws with all that the program said unless it exits 0. */
export async function succeed(program: string, args: readonly string[], options?: CommandOptions): Promise<string> {
  const { code, stdout, stderr } = await attempt(program, args, options);
  if (code !== 0) throw new Error(`${[program, ...args].join(" ")} exited with ${code}:\n${stderr}${stdout}`);
  return stdout;
}

export const amarrePath = packagePath("dist", "cli", "amarre.js");

export interface Lab {
  readonly home: Home;
  /** The variables under which other programs use this cluster. */
  readonly env: NodeJS.ProcessEnv;
  amarre(args: readonly string[], options?: CommandOptions): Promise<string>;
  kubectl(args: readonly string[], options?: CommandOptions): Promise<string>;
}

export function labAt(root: string): Lab {
  const home = homeAt(root);
  const env = { AMARRE_HOME: root, KUBECONFIG: home.kubeconfig, KUBECACHEDIR: home.kubectlCache };
  const here = (options?: CommandOptions) => ({ ...options, env: { ...env, ...options?.env } });
  return {
    home,
    env,
    amarre: (args, options) => succeed(process.execPath, [amarrePath, ...args], here(options)),
    kubectl: (args, options) => succeed(join(home.bin, "kubectl"), args, here(options)),
  };
}

/** Unlike /tmp, it is on a disk on every distribution. */
const scratch = "/var/tmp";

/** An empty home. Its path has a space and a quote, and is too long for a socket. */
export async function newLab(): Promise<Lab> {
  return labAt(await mkdtemp(join(scratch, `amarre's test ${"home-".repeat(20)}`)));
}

export async function removeLab(lab: Lab): Promise<void> {
  await lab.amarre(["down"]);
  await rm(lab.home.root, { recursive: true, force: true });
}

/** The reason to skip tests on real nodes, if there is one. In CI there must be none. */
export async function reasonToSkip(): Promise<string | undefined> {
  const obstacle = await whyNoRealNodes(scratch);
  if (obstacle && process.env.CI) throw new Error(obstacle);
  return obstacle;
}
