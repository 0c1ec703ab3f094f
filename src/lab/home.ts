/** Where a cluster lives. All that Amarre puts in AMARRE_HOME is in its folder `cluster`. */
import { execFileSync } from "node:child_process";
import { chown, mkdir, open, stat } from "node:fs/promises";
import { homedir } from "node:os";
import { basename, dirname, isAbsolute, join, resolve } from "node:path";
import { run } from "../control-plane/run.ts";
import { codeOf, messageOf } from "../kube/errors.ts";
import { quoted } from "./shell.ts";

export function homeAt(root: string) {
  const cluster = join(root, "cluster");
  const at = (name: string) => join(cluster, name);
  return {
    root,
    cluster,
    state: at("state.json"),
    /** What the supervisor says once it serves. */
    ready: at("ready.json"),
    /** Why the supervisor gave up. */
    failure: at("failure.txt"),
    kubeconfig: at("kubeconfig"),
    kubectlCache: at("kubectl-cache"),
    bin: at("bin"),
    logs: at("logs"),
    controlPlane: at("control-plane"),
    machines: at("machines"),
    nodes: at("nodes"),
    images: at("images"),
  } as const;
}
export type Home = ReturnType<typeof homeAt>;

export const isRoot = (): boolean => process.getuid?.() === 0;

/** The user who ran sudo. The cluster is theirs: it goes into their home, and they get its kubeconfig. */
function sudoer(env: NodeJS.ProcessEnv): { uid: number; gid: number } | undefined {
  const [uid, gid] = [Number(env.SUDO_UID), Number(env.SUDO_GID)];
  return isRoot() && uid > 0 && gid >= 0 ? { uid, gid } : undefined;
}

export function findHome(env: NodeJS.ProcessEnv = process.env): Home {
  const root = resolve(env.AMARRE_HOME || join(stateFolder(env), "amarre"));
  if (process.platform !== "win32" && root.includes(":"))
    throw new Error(`AMARRE_HOME is ${root}, but KUBECONFIG and PATH cannot hold a colon; choose another folder`);
  return homeAt(root);
}

function stateFolder(env: NodeJS.ProcessEnv): string {
  if (env.XDG_STATE_HOME && isAbsolute(env.XDG_STATE_HOME)) return env.XDG_STATE_HOME;
  const user = sudoer(env);
  const account = user && execFileSync("getent", ["passwd", String(user.uid)], { encoding: "utf8" });
  return join(account?.split(":")[5] ?? homedir(), ".local", "state");
}

/** A command as the user can type it. sudo drops the variables that choose the home, and often the way to Node.js. */
export function asTyped(home: Home, command: string, { sudo = false } = {}): string {
  const usual = home.root === join(stateFolder({ ...process.env, XDG_STATE_HOME: "" }), "amarre");
  const chosen = usual ? "" : `AMARRE_HOME=${quoted(home.root)} `;
  const amarre = process.env.npm_command ? "npx amarre" : "amarre";
  return `${sudo ? 'sudo env PATH="$PATH" ' : ""}${chosen}${amarre} ${command}`;
}

/** Whether the person at the keyboard needs sudo for a cluster that user `uid` started. */
export const needsSudo = (uid: number): boolean => uid === 0 && (!isRoot() || sudoer(process.env) !== undefined);

export async function giveToUser(path: string): Promise<void> {
  const user = sudoer(process.env);
  if (user) await chown(path, user.uid, user.gid);
}

/** Makes a private folder and its missing parents. */
export async function makeUserFolder(path: string): Promise<void> {
  const first = await mkdir(path, { recursive: true, mode: 0o700 });
  for (let made = path; first && made.length >= first.length; made = dirname(made)) await giveToUser(made);
}

/** Runs `work` while no other command changes this home. The kernel frees the lock of a command that is killed. */
export async function withLock<T>(
  home: Home,
  onProgress: (message: string) => void,
  work: () => Promise<T>,
): Promise<T> {
  await makeUserFolder(home.root).catch((error: unknown) => {
    throw new Error(`AMARRE_HOME must be a folder that you can write to: ${messageOf(error)}`);
  });
  for (const folder of [home.root, home.cluster]) await checkTrusted(folder);
  const folder = await open(home.root);
  try {
    const notice = setTimeout(() => onProgress("Waiting for another amarre command on this cluster"), 1_000);
    await run("flock", ["3"], { descriptor: folder.fd }).finally(() => clearTimeout(notice));
    return await work();
  } finally {
    await folder.close();
  }
}

/** Whoever can write there chooses the programs that the cluster runs and the processes that `down` kills. */
async function checkTrusted(folder: string): Promise<void> {
  const found = await stat(folder).catch(unlessMissing);
  if (!found) return;
  const [othersWrite, sticky] = [0o002, 0o1000];
  if (![0, process.getuid?.(), sudoer(process.env)?.uid].includes(found.uid))
    throw new Error(`${folder} belongs to user ${found.uid}; run this as that user, or choose another AMARRE_HOME`);
  if (found.mode & othersWrite && !(found.mode & sticky && basename(folder) !== "cluster"))
    throw new Error(`anyone can write to ${folder}; run \`chmod o-w\` on it, or choose another AMARRE_HOME`);
}

/** For `catch`: a file that is not there gives `undefined`. */
export function unlessMissing(error: unknown): undefined {
  if (codeOf(error) !== "ENOENT") throw error;
}
