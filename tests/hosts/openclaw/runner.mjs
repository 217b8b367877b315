// Runs the cases on standard input through OpenClaw's own hook runner. Start it in the folder where that is installed.

import { writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { json } from "node:stream/consumers";

const locate = createRequire(`${process.cwd()}/`).resolve;
const hooks = await import(locate("openclaw/plugin-sdk/hook-runtime"));
const plugins = await import(locate("openclaw/plugin-sdk/plugin-runtime"));

async function run({ hook, event, handlers }) {
  const asked = [];
  const typedHooks = handlers.map(({ plugin, priority, answer, fails, appends }, number) => ({
    pluginId: plugin,
    hookName: hook,
    priority,
    registrationId: `h${number}`,
    handler(seen) {
      asked.push(number);
      if (fails) throw new Error("broken");
      return appends ? { ...answer, [appends]: { text: `${seen[appends].text}+${number}` } } : (answer ?? undefined);
    },
  }));
  hooks.resetGlobalHookRunner();
  hooks.initializeGlobalHookRunner({
    hooks: [],
    typedHooks,
    plugins: handlers.map(({ plugin }) => ({ id: plugin, status: "loaded" })),
  });
  const runner = plugins.getGlobalHookRunner();
  const method = Object.keys(runner).find((name) => name.toLowerCase() === `run${hook.replaceAll("_", "")}`);
  if (!method) return null;
  try {
    return { result: (await runner[method](event, {})) ?? {}, asked };
  } catch {
    return { failedClosed: true, asked };
  }
}

const outcomes = [];
for (const each of await json(process.stdin)) outcomes.push(await run(each));
writeFileSync(process.argv[2], JSON.stringify(outcomes));
