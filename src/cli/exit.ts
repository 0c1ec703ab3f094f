import { codeOf, messageOf } from "../kube/errors.ts";

/** Runs a command. A failure is one message and exit code 1; `AMARRE_DEBUG=1` adds the stack. */
export async function exitOnError(command: () => Promise<unknown>): Promise<void> {
  process.stdout.on("error", (error) => {
    // A reader such as `head` may leave early.
    if (codeOf(error) !== "EPIPE") throw error;
    process.exit();
  });
  try {
    await command();
  } catch (error) {
    console.error(process.env.AMARRE_DEBUG ? error : `error: ${messageOf(error)}`);
    process.exitCode = 1;
  }
}
