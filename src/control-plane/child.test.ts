import { once } from "node:events";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test, vi } from "vitest";
import { eventually } from "../testing/eventually.ts";
import { startChild } from "./child.ts";
import { inAnotherProcess, isRunning, scratchFolder } from "./host.fixture.ts";

const script = (source: string) => ({
  name: "worker",
  program: { path: process.execPath, libraryPath: [] },
  args: ["--eval", source],
  logFile: join(scratchFolder(), "worker.log"),
});
const stubborn = 'process.on("SIGTERM", () => {}); setInterval(() => {}, 1000); console.log("up");';

test("a child dies when its parent is killed", async () => {
  const options = script(stubborn);
  const parent = inAnotherProcess(
    "child.ts",
    `console.log((await subject.startChild(${JSON.stringify(options)})).pid)`,
  );
  const pid = Number.parseInt((await once(parent.stdout, "data"))[0], 10);
  await eventually("the child to run", () => readFileSync(options.logFile, "utf8") && isRunning(pid));
  parent.kill("SIGKILL");
  await eventually("the child to die", () => !isRunning(pid));
});

test("a child that ignores the request to stop is killed, and that is no surprise exit", async () => {
  const options = { ...script(stubborn), onExit: vi.fn() };
  const child = await startChild(options);
  await child.waitUntil("up", () => readFileSync(options.logFile, "utf8") === "up\n");
  await expect(child.waitUntil("done", () => false, { timeoutMs: 1 })).rejects.toThrow("worker was not done in");
  await child.stop(50);
  expect(await child.exited).toBe("was ended by SIGKILL");
  expect(options.onExit).not.toHaveBeenCalled();
});

test("a child that fails ends the wait with its last words", async () => {
  const onExit = vi.fn();
  const child = await startChild({ ...script('console.error("bad flag"); process.exit(3)'), onExit });
  await expect(child.waitUntil("ready", () => false)).rejects.toThrow(/code 3 before it was ready.*bad flag/s);
  expect((await eventually("word of the exit", () => onExit.mock.lastCall))[0].message).toContain("bad flag");
});
