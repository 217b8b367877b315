// Where the paths in a tool call lead on this machine. The twin of tools/links.py.
//
// The plugin does not know which parameters the policy takes for paths, so it looks at every text. `linkedPaths` lists
// those that pass through a symlink, and so also says that all the others lead where they are spelled.

import { lstatSync, readdirSync, readlinkSync } from "node:fs";
import { homedir } from "node:os";
import { dirname, join, resolve } from "node:path";
import { unescape } from "node:querystring";
import { everythingIn, patchPaths, searchPatterns, touchedPaths } from "./table.js";

const MAX_PATH = 4096;
const MAX_NAME_BYTES = 255;
const MAX_READINGS = 40;
const MAX_LINKS = 40;
const PATCH_START = "*** Begin Patch";

/** The event with `linkedPaths`, and with `resolvedPaths` if the table finds a path in it. */
export function withPaths(event, ctx) {
  const { toolName, params, derivedPaths = [] } = event;
  const given = [...touchedPaths(toolName, params), ...derivedPaths];
  const place = (path) => orElse(undefined, () => realPath(from(ctx.cwd, plainPath(path))));
  const paths = [ctx.cwd, ctx.workspaceDir, ...given].filter(fits);
  const resolvedPaths = given.length ? Object.fromEntries(paths.map((path) => [path, place(path)])) : undefined;
  return { ...event, resolvedPaths, linkedPaths: linked(event, ctx) };
}

/**
 * The event to send again, if a verdict's rewrite has a path through a symlink that the validators did not know of.
 * The first verdict is then void. If the second has such a path too, the call is refused with UNSTABLE_REWRITE.
 */
export function withNewLinks(event, result, ctx) {
  if (!result?.params) return undefined;
  const linkedPaths = { ...event.linkedPaths, ...linked({ ...event, params: result.params }, ctx) };
  return JSON.stringify(linkedPaths) === JSON.stringify(event.linkedPaths) ? undefined : { ...event, linkedPaths };
}

export function expandHome(path) {
  return path.replace(/^~(?=\/|$)/, homedir);
}

function linked({ toolName, params, derivedPaths = [] }, { cwd, workspaceDir }) {
  const texts = everythingIn(params).filter((value) => typeof value === "string");
  const inPatches = texts.filter((text) => text.includes(PATCH_START)).flatMap(patchPaths);
  const all = new Set([
    cwd,
    workspaceDir,
    ...texts,
    ...inPatches,
    ...searchPatterns(toolName, params),
    ...derivedPaths,
  ]);
  const realCwd = realPath(cwd);
  const pairs = [...all].filter(fits).map((text) => [text, orElse([], () => places(text, cwd, realCwd))]);
  return Object.fromEntries(pairs.filter(([, found]) => found));
}

/**
 * Every place that a tool could reach by this text, or undefined if it meets no link.
 * Some tools take `@a`, `~` and `file:` as they stand, and some drop `link/..` before the system can follow it.
 */
function places(given, cwd, realCwd) {
  const plain = plainPath(given);
  const spellings = [...new Set([plain, expandHome(given), given, ...otherReadings(given)])];
  const onDisk = spellings.filter((each) => /[^\0-\x7f]/.test(each)).flatMap((each) => asOnDisk(each, cwd) ?? []);
  const readings = [...spellings, ...onDisk].filter((each) => mayMeetALink(each, cwd));
  if (!readings.length) return undefined;
  const paths = [plain, ...readings].flatMap((each) => [from(cwd, each), resolve(cwd, each)]);
  const found = [...new Set([...new Set(paths)].map(realPath))].sort();
  return found.length === 1 && found[0] === resolve(realCwd, plain) ? undefined : found;
}

/** Where a name is absent, some tools take one that is the same after Unicode normalization. Undefined if none is. */
function asOnDisk(path, cwd) {
  const steps = resolve(cwd, path).split("/").filter(Boolean);
  let found = "/";
  while (steps.length) {
    const sameName = (name) => name.normalize() === steps[0].normalize();
    const name = statusOf(found, steps[0]) ? steps[0] : orElse([], () => readdirSync(found)).find(sameName);
    if (!name) break;
    found = join(found, name);
    steps.shift();
  }
  found = join(found, ...steps);
  return found === resolve(cwd, path) ? undefined : found;
}

/** Most texts are not paths, and one look at their first step tells. */
function mayMeetALink(path, cwd) {
  const steps = path.split("/");
  return steps.includes("..") || statusOf(cwd, steps[0]) !== undefined;
}

/** As hosts read it: trimmed, with `~` expanded, and without an `@` or `file://` before it. */
function plainPath(given) {
  const trimmed = given.replace(/^[\s\x85]*@?[\s\x85]*/, "").replace(/(?<![\s\x85])[\s\x85]+$/, "");
  const path = trimmed.replace(/<\/arg_value>>+$/, "");
  const inUrl = /^file:(?:\/\/[^/?#]*)?([^?#]*)/i.exec(path.replaceAll("\\", "/"))?.[1];
  return expandHome(inUrl === undefined ? path : unescape(inUrl));
}

/** What else some tools take a path for: `@/a` is relative, and `%2F` is decoded each time that they look. */
function otherReadings(given) {
  const found = /^@[/\\]/.test(given) ? [given.replace(/^@[/\\]+/, "")] : [];
  for (let path of given.includes("%") ? [given, plainPath(given), ...found] : []) {
    for (let decoded; path !== (decoded = unescape(path)) && found.length < MAX_READINGS; path = decoded) {
      found.push(decoded, ...(path.startsWith("/") ? [] : [`./${decoded}`]));
    }
  }
  return found;
}

/** Also of a file that is not there yet, and of a link to one: writing would create it. */
function realPath(path) {
  const steps = path.split("/").reverse();
  let [real, links] = ["/", 0];
  while (steps.length) {
    const step = steps.pop();
    if (step === "..") real = dirname(real);
    else if (!step || !statusOf(real, step)?.isSymbolicLink()) real = join(real, step);
    else {
      if (++links > MAX_LINKS) throw new Error("too many links");
      const target = readlinkSync(join(real, step));
      if (target.startsWith("/")) real = "/";
      steps.push(...target.split("/").reverse());
    }
  }
  return real;
}

/** Undefined if no tool can reach anything of that name. It throws where that cannot be told. */
function statusOf(folder, name) {
  if (Buffer.byteLength(name) > MAX_NAME_BYTES) return undefined;
  try {
    return lstatSync(`${folder}/${name}`, { throwIfNoEntry: false });
  } catch (error) {
    if (["ENOTDIR", "EACCES"].includes(error.code)) return undefined;
    throw error;
  }
}

const from = (folder, path) => (path.startsWith("/") ? path : `${folder}/${path}`);
const fits = (text) => text.length <= MAX_PATH || (text.length <= 2 * MAX_PATH && [...text].length <= MAX_PATH);

function orElse(fallback, find) {
  try {
    return find();
  } catch {
    return fallback;
  }
}
