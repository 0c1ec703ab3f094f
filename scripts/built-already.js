// `npx amarre` in a checkout runs `prepare` each time. Building then would take seconds, empty dist/ under a command
// that is running, and under sudo leave it root's.
import { existsSync } from "node:fs";

process.exitCode = process.env.npm_command === "exec" && existsSync("dist/cli/amarre.js") ? 0 : 1;
