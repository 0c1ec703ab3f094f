#!/usr/bin/env node
import { Command } from "commander";
import { exitOnError } from "./exit.ts";

// Each command's file declares its flags and loads the rest of its code only when it runs.
const program = new Command("amarre")
  .description("Just-in-time Kubernetes nodes that know where the data lives")
  .showSuggestionAfterError();

await exitOnError(() => program.parseAsync());
