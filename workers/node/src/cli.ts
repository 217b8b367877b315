#!/usr/bin/env node

import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { parseArgs } from "node:util";
import { serve } from "./replica.js";

const USAGE = `Usage: busmw-node PLUGIN [--config FILE.json]

Serves the plugin that the module PLUGIN exports by default, until stopped.
SIGTERM finishes the calls in hand first.`;
const SIGNALS = ["SIGINT", "SIGTERM", "SIGHUP"];

async function main(): Promise<void> {
  const { values, positionals } = parseArgs({
    allowPositionals: true,
    options: { config: { type: "string" }, help: { type: "boolean", short: "h" } },
  });
  if (values.help) return console.log(USAGE);
  if (positionals.length !== 1) throw new Error("name one plugin file; see `busmw-node --help`");
  const config = values.config ? JSON.parse(readFileSync(values.config, "utf8")) : {};
  const { default: exported } = await import(pathToFileURL(positionals[0]).href);
  const entry = exported?.default ?? exported; // TypeScript's CommonJS output nests it
  const worker = await serve(entry, { config });

  const stop = async () => {
    for (const signal of SIGNALS) process.off(signal, stop); // a second one ends the process
    await worker.drain();
    process.exit(0); // the plugin's own timers and sockets would keep it alive
  };
  for (const signal of SIGNALS) process.on(signal, stop);
  console.log(`worker ready: ${entry.id}`);
}

main().catch((error) => {
  console.error(`busmw-node: ${error instanceof Error ? error.message : error}`);
  process.exit(1);
});
