// Hosts one JavaScript validator: `node host.mjs SCRIPT FD`. process.py describes the lines on FD.
import { readFileSync, realpathSync } from "node:fs";
import Module from "node:module";
import { Socket } from "node:net";
import { pathToFileURL } from "node:url";
import { inspect } from "node:util";

const MAX_TEXT = 4000;
const { parse, stringify } = JSON;
const [script, fd] = process.argv.splice(2);
const socket = new Socket({ fd: Number(fd) }).setEncoding("utf8");
const lines = [];
let unread = "";
let validate;
let busy = false;

// Without this, JSON.stringify(params) would throw on an integer past 2^53.
BigInt.prototype.toJSON = function () {
  return this.toString();
};
// A promise that nobody awaits belongs to no call, so it must not end the others.
process.on("unhandledRejection", (error) => console.error(error));

const send = (message) => socket.write(`${stringify(message)}\n`);
const text = (value) =>
  (typeof value === "string" || value instanceof Error ? String(value) : inspect(value)).slice(0, MAX_TEXT);

async function load(source) {
  const url = pathToFileURL(realpathSync(script)).href;
  if (!readFileSync(script).equals(source)) {
    // A restart after an edit that was not taken: run what was loaded at first.
    const hooks = `export async function load(url, context, next) {
      const loaded = await next(url, context);
      return url === ${stringify(url)} ? { ...loaded, source: ${stringify(source.toString())} } : loaded;
    }`;
    Module.register(`data:text/javascript,${encodeURIComponent(hooks)}`);
  }
  const exported = await import(url);
  const candidates = [exported.default, exported.validate, exported.default?.validate, exported.default?.default];
  return candidates.find((candidate) => typeof candidate === "function");
}

async function start(source) {
  try {
    validate = await load(source);
  } catch (error) {
    return send([0, { failure: `cannot be loaded: ${text(error).split("\n")[0]}` }]);
  }
  if (!validate) return send([0, { failure: "exports no function; set module.exports or export default" }]);
  send([0, {}]);
  next();
}

async function answer(args, bigIntegers) {
  try {
    for (const [path, digits] of bigIntegers) {
      const key = path.pop();
      path.reduce((value, step) => value[step], args)[key] = BigInt(digits);
    }
    const result = await validate(...args);
    const valid = result?.valid;
    if (typeof valid !== "boolean") return { failure: "returned no boolean `valid`" };
    return { valid, error: text(result.error ?? ""), suggestion: text(result.suggestion ?? "") };
  } catch (error) {
    return { failure: `threw ${text(error)}` };
  }
}

// One line a turn of the event loop: each call has answered or said that it waits before the next can spin or exit.
function next() {
  busy = lines.length > 0;
  if (!busy) return;
  const message = parse(lines.shift());
  if (typeof message === "string") return void start(Buffer.from(message, "latin1"));
  const [id, args, bigIntegers] = message;
  let open = id !== undefined;
  if (open) {
    answer(args, bigIntegers).then((result) => {
      open = false;
      send([id, result]);
    });
  } else {
    send([]);
  }
  setImmediate(() => {
    if (open) send([id]);
    next();
  });
}

socket.on("data", (data) => {
  const parts = data.split("\n");
  parts[0] = unread + parts[0];
  unread = parts.pop();
  for (const line of parts) lines.push(line);
  if (!busy) next();
});
socket.on("error", () => process.exit()).on("close", () => process.exit());
