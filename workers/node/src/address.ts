/** Which NATS to use, and as whom. No error made here holds a credential. */

import { existsSync, readFileSync, statSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { checkServerIdentity, type PeerCertificate } from "node:tls";
import { credsAuthenticator, type NodeConnectionOptions } from "@nats-io/transport-node";
import { BusError } from "./errors.js";

const SERVER = /^(?:(nats|tls):\/\/)?(?:(.*)@)?((?:[\w.-]+|\[[\w:.]+\])(?::\d{1,5})?)\/?$/;

export interface Address {
  options: NodeConnectionOptions;
  namespace: string;
  remedy: string;
}

/** The NATS at `url` or BUSMW_URL, or else that of the `busmw up` running on this BUSMW_HOME. */
export function locate(plugin: string, url = process.env.BUSMW_URL): Address {
  const { BUSMW_CREDS, BUSMW_NAMESPACE } = process.env;
  const bus = join(home(), "bus.json");
  if (!url && !existsSync(bus)) {
    throw new BusError(`no bus is running on ${home()}: start one with \`busmw up\`, or set BUSMW_URL`, "unavailable");
  }
  const source = BUSMW_CREDS || (url ? undefined : bus);
  const { namespace, ...login } = source ? credentials(source, plugin) : { namespace: undefined };
  return {
    options: {
      inboxPrefix: `_INBOX.plugin-${plugin}`,
      ...(url ? servers(url) : { servers: JSON.parse(readFileSync(bus, "utf8")).url }),
      ...login,
    },
    namespace: BUSMW_NAMESPACE || namespace || "busmw",
    remedy: url ? "check BUSMW_URL and BUSMW_CREDS" : "start it with `busmw up`",
  };
}

function home(): string {
  const state =
    process.env.XDG_STATE_HOME ||
    join(homedir(), process.platform === "darwin" ? "Library/Application Support" : ".local/state");
  return (process.env.BUSMW_HOME || join(state, "busmw")).replace(/^~(?=\/|$)/, homedir());
}

/** The first server's login serves for all of them. */
function servers(url: string): NodeConnectionOptions {
  const parts = url.split(",").map((part) => SERVER.exec(part.trim()));
  const login = parts[0]?.[2];
  if (parts.some((part) => !part || (part[2] && part[2] !== login))) {
    throw new BusError("BUSMW_URL must be nats://HOST:PORT or tls://HOST:PORT, or several joined by commas");
  }
  const [user, pass] = login?.split(/:(.*)/s, 2).map(decodeURIComponent) ?? [];
  const { BUSMW_TLS_CA: caFile, BUSMW_TLS_CERT: certFile, BUSMW_TLS_KEY: keyFile } = process.env;
  const secure = caFile || certFile || keyFile || parts.some((part) => part![1] === "tls");
  const places = parts.map((part) => part![3]);
  const tls = { caFile, certFile, keyFile, checkServerIdentity: identityCheck(places) };
  return {
    servers: places,
    ...(pass === undefined ? { token: user } : { user, pass }),
    ...(secure && { tls }),
  };
}

/** The client would hold a server that it reached by IP address to the name "localhost". */
function identityCheck(places: string[]) {
  const hosts = places.map((place) => place.replace(/^\[|\]?(:\d+)?$/g, ""));
  return (name: string, certificate: PeerCertificate): Error | undefined => {
    const faults = (name === "localhost" ? hosts : [name]).map((host) => checkServerIdentity(host, certificate));
    return faults.every(Boolean) ? faults[0] : undefined;
  };
}

/** `source` is a file from `busmw roles`, a folder of them, or a NATS .creds file. */
function credentials(source: string, plugin: string): NodeConnectionOptions & { namespace?: string } {
  try {
    const own = join(source, `plugin-${plugin}.json`);
    const path = statSync(source).isDirectory() ? (existsSync(own) ? own : join(source, "plugin.json")) : source;
    const content = readFileSync(path, "utf8");
    const claims = /BEGIN NATS USER JWT-+\s+[\w-]+\.([\w-]+)\./.exec(content)?.[1];
    if (claims) {
      const allowed = JSON.parse(Buffer.from(claims, "base64url").toString()).nats?.sub?.allow ?? [];
      return { authenticator: credsAuthenticator(Buffer.from(content)), ...inboxIn(allowed) };
    }
    const { user, password, inbox, namespace } = JSON.parse(content);
    return { user, pass: password, namespace, ...inboxIn([inbox]) };
  } catch {
    throw new BusError("BUSMW_CREDS must name a file or folder from `busmw roles`, or a NATS .creds file");
  }
}

function inboxIn(subjects: string[]): { inboxPrefix?: string } {
  const inboxPrefix = subjects.map((subject) => /^(_INBOX\.[\w-]+)(\.>)?$/.exec(subject)?.[1]).find(Boolean);
  return inboxPrefix ? { inboxPrefix } : {};
}
