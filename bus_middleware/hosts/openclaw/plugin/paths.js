// Where the paths in a tool call really lead. It may find more paths than the validators look up, and never fewer.

import { lstatSync, readFileSync, readlinkSync, realpathSync } from "node:fs";
import { homedir } from "node:os";
import { basename, dirname, isAbsolute, join, resolve, sep } from "node:path";
import { fileURLToPath } from "node:url";

const PATH_KINDS = ["read", "write", "patch", "search", "cwd", "media"];
const MAX_PATH = 4096;
const MAX_LINKS = 40;
const PATCH_HEADER = /^[\s\x85]*\*\*\* (?:Add File|Delete File|Update File|Move to): (.*[^\s\x85])/s;
const REMOTE = /^(?!file:)[a-z][\w+.-]+:\/\//i;

let tools;

/** `event.resolvedPaths`, or undefined if the call has no known path. `paths` refuses one that is left out. */
export function resolvePaths({ toolName, params, derivedPaths = [] }, cwd) {
  const given = [...touchedPaths(toolName, params), ...derivedPaths];
  if (!given.length) return undefined;
  const pairs = [...new Set([cwd, ...given])].map((path) => [path, destination(path, cwd)]);
  return Object.fromEntries(pairs.filter(([, real]) => real));
}

export function expandHome(path) {
  return path.replace(/^~(?=\/|$)/, homedir);
}

function touchedPaths(toolName, params) {
  tools ??= new Map(Object.entries(JSON.parse(readFileSync(new URL("./tools.json", import.meta.url), "utf8"))));
  const entry = tools.get(knownNames(toolName).find((name) => tools.has(name))) ?? {};
  return PATH_KINDS.flatMap((kind) => {
    const texts = (entry[kind] ?? []).flatMap((dotted) => walk(params, dotted));
    if (kind === "patch") return texts.flatMap(patchPaths);
    return kind === "media" ? texts.filter((text) => !REMOTE.test(text)) : texts;
  });
}

/** An MCP server's name comes before its tools' names. */
function knownNames(toolName) {
  const name = toolName.trim().toLowerCase();
  if (name.includes("__")) return [name, name.slice(name.lastIndexOf("__") + 2)];
  const words = name.startsWith("mcp_") ? name.split("_").slice(2) : [];
  return [name, ...words.map((_, start) => words.slice(start).join("_"))];
}

function walk(params, dotted) {
  let found = [params];
  for (const key of dotted.replaceAll("?", "").split(".")) {
    const holders = found.filter((value) => value && typeof value === "object");
    found = holders.flatMap((holder) => (key === "*" ? Object.values(holder) : [holder[key]]));
  }
  return found.filter((value) => typeof value === "string");
}

function patchPaths(patch) {
  return patch.split("\n").flatMap((line) => PATCH_HEADER.exec(line)?.[1] ?? []);
}

function destination(given, cwd) {
  if (given.length > MAX_PATH) return undefined;
  try {
    const path = plainPath(given, cwd);
    const real = realPath(resolve(cwd, path));
    // `link/..` is one folder to the system, and another to a tool that tidies the path first.
    const untidy = path.includes("..") && realPath(isAbsolute(path) ? path : cwd + sep + path);
    return untidy && untidy !== real ? undefined : real;
  } catch {
    return undefined; // no file can have that name
  }
}

/** As OpenClaw reads it: an `@` marks a path, unless a file is really called that. */
function plainPath(given, cwd) {
  const trimmed = given.trim().replace(/<\/arg_value>>+$/, "");
  const name = /^@(?!~(?:\/|$)|file:)[^/]+/i.exec(trimmed)?.[0];
  const literal = name && lstatSync(join(cwd, name), { throwIfNoEntry: false });
  const path = literal ? trimmed : trimmed.replace(/^@/, "");
  return /^file:/i.test(path) ? fileURLToPath(path) : expandHome(path);
}

/** Also of a file that is not there yet, and of a link to one: writing would create it. */
function realPath(path, links = { left: MAX_LINKS }) {
  try {
    return realpathSync.native(path);
  } catch (error) {
    if (!["ENOENT", "ENOTDIR", "EACCES"].includes(error.code) || path === dirname(path)) throw error;
  }
  const folder = realPath(dirname(path), links);
  const real = join(folder, basename(path));
  const target = linkTarget(real);
  if (target === undefined) return real;
  if (--links.left < 0) throw new Error("too many links");
  return realPath(isAbsolute(target) ? target : folder + sep + target, links);
}

function linkTarget(path) {
  try {
    return lstatSync(path, { throwIfNoEntry: false })?.isSymbolicLink() ? readlinkSync(path) : undefined;
  } catch {
    return undefined;
  }
}
