// The paths that the tool table finds in a call, as text. The twin of names.py, fields.py and paths.py in tools/.

import { readFileSync } from "node:fs";

const PATH_KINDS = ["read", "write", "patch", "search", "cwd", "media"];
const MAX_NAME = 128;
const PUNCTUATION = /[ !"#$%&'()+,\-./:;<=>@\\^`{|}~]/g;
const PATCH_HEADER = /^[\s\x85]*\*\*\* (?:Add File|Delete File|Update File|Move to): (.*[^\s\x85])/s;
const REMOTE = /^(?!file:)(?:[a-z][\w+.-]+:\/\/|data:)/i;

let table;

/** It may find more paths than the validators look up, and never fewer. */
export function touchedPaths(toolName, params) {
  const entry = builtInEntry(toolName);
  return PATH_KINDS.flatMap((kind) => {
    const found = texts(entry, kind, params);
    if (kind === "patch") return found.flatMap(patchPaths);
    return kind === "media" ? found.filter((text) => !REMOTE.test(text)) : found;
  });
}

/** Each pattern of a search, joined to the folder that is searched. */
export function searchPatterns(toolName, params) {
  const entry = builtInEntry(toolName);
  const folders = texts(entry, "search", params).filter(Boolean);
  return folders.flatMap((folder) => texts(entry, "glob", params).map((glob) => `${folder}/${glob}`));
}

export function patchPaths(patch) {
  return patch.split("\n").flatMap((line) => PATCH_HEADER.exec(line)?.[1] ?? []);
}

/** The value itself, and all that it holds at any depth. */
export function everythingIn(value) {
  const found = [value];
  for (const each of found) if (isHolder(each)) for (const part of Object.values(each)) found.push(part);
  return found;
}

function builtInEntry(toolName) {
  table ??= new Map(Object.entries(JSON.parse(readFileSync(new URL("./tools.json", import.meta.url), "utf8"))));
  return table.get(bareNames(toolName).find((name) => table.has(name))) ?? {};
}

/** The name, then each tool's name that can follow an MCP server's in it. The table lists no other spelling. */
function bareNames(toolName) {
  const name = toolName.trim().toLowerCase();
  const separator = /^mcp_(?!_)/.test(name) ? "_" : "__";
  const names = [name];
  for (let at = Math.max(1, name.length - MAX_NAME - separator.length); at < name.length; at++) {
    if (name.startsWith(separator, at)) names.push(name.slice(at + separator.length));
  }
  return names.map((each) => each.replace(PUNCTUATION, "_"));
}

function texts(entry, kind, params) {
  return (entry[kind] ?? []).flatMap((dotted) => walk(params, dotted)).filter((value) => typeof value === "string");
}

function walk(params, dotted) {
  let found = [params];
  for (const key of dotted.replaceAll("?", "").split(".")) {
    const parts = (holder) => Object.entries(holder).filter(([name]) => key === "*" || name.trim() === key);
    const values = (holder) => parts(holder).map(([, value]) => value);
    found = found.filter(isHolder).flatMap(key === "**" ? everythingIn : values);
  }
  return found;
}

function isHolder(value) {
  return value !== null && typeof value === "object";
}

export function isFileTool(toolName) {
  const entry = builtInEntry(toolName);
  return PATH_KINDS.some((kind) => kind in entry) && !entry.command && !entry.argv;
}
