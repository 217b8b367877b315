// A detached bus: whether it is there, and having it started. The starting itself is runtime/starting.py.

import { execFile } from "node:child_process";
import { closeSync, constants, existsSync, openSync, readFileSync } from "node:fs";
import { join } from "node:path";

const SETTINGS = "detached.json";
const PIPE = "detached.pipe";

/** The twin of `is_gone` in runtime/presence.py. While it holds, the bus's last port may be another program's. */
export function isGone(home) {
  // Most buses have no pipe, and in Node an error takes many times as long as a look.
  if (!existsSync(join(home, PIPE))) return existsSync(join(home, SETTINGS));
  try {
    closeSync(openSync(join(home, PIPE), constants.O_WRONLY | constants.O_NONBLOCK));
    return false;
  } catch {
    return existsSync(join(home, PIPE)) || existsSync(join(home, SETTINGS));
  }
}

/** Resolves once the bus serves, or rejects with why it cannot and what to do. */
export function start(home) {
  return new Promise((resolve, reject) => {
    const { python, env } = readSettings(home);
    execFile(python, ["-P", "-m", "bus_middleware.runtime.starting", "."], { env, cwd: home }, (error, _, said) => {
      if (!error) return resolve();
      const cause = said.trim().split("\n").at(-1);
      if (cause.includes("`busmw ")) return reject(new Error(cause));
      const why = error.code === "ENOENT" ? "is gone" : `failed (${cause || error.signal || error.code})`;
      reject(
        new Error(
          `the detached bus cannot start, since its Python, ${python}, ${why}; run \`busmw up --detach\` again`,
        ),
      );
    });
  });
}

function readSettings(home) {
  const path = join(home, SETTINGS);
  try {
    const { python, env } = JSON.parse(readFileSync(path, "utf8"));
    if (python && env) return { python, env };
  } catch {
    // The parser's message may quote a secret.
  }
  throw new Error(`${path} is missing or damaged; run \`busmw down\`, then \`busmw up --detach\``);
}
