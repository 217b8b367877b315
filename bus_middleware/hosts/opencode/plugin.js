// Written by `busmw install opencode`. It hands each event to busmw-hook, which decides, and does what that answers.
import { spawn } from "node:child_process";
import { existsSync } from "node:fs";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";

const COMMAND = ["busmw-hook", "opencode"];
const SHELLS = fileURLToPath(new URL("../busmw", import.meta.url));
const TIMEOUT_MS = 600_000; // the hook gives up sooner by itself
const DENIED_BY_OPENCODE = /^The user (rejected permission|has specified a rule)/;

function runHook(payload, cwd) {
  return new Promise((resolve, reject) => {
    const options = { cwd, timeout: TIMEOUT_MS, killSignal: "SIGKILL" };
    const hook = spawn(COMMAND[0], COMMAND.slice(1), options);
    const printed = [];
    const complaints = [];
    hook.stdout.on("data", (data) => printed.push(data));
    hook.stderr.on("data", (data) => complaints.push(data));
    hook.stdin.on("error", () => {}); // the exit code says what went wrong
    hook.on("error", reject);
    hook.on("close", (code) =>
      code === 0 ? resolve(Buffer.concat(printed).toString()) : reject(new Error(Buffer.concat(complaints).toString())),
    );
    hook.stdin.end(JSON.stringify(payload));
  });
}

/** opencode keeps using the object that it passed, so that one must change. */
function refill(object, fields) {
  for (const key of Object.keys(object)) delete object[key];
  Object.assign(object, fields);
}

export const BusMiddleware = async ({ directory, client }) => {
  const running = new Set(); // calls that were allowed, and have given no result
  const errors = new Map(); // by call, the screened text of each error
  const subagents = new Set(); // sessions whose prompts a model writes

  async function ask(event, session, fields = {}) {
    try {
      const payload = { hook_event_name: event, session_id: session, cwd: directory, ...fields };
      if (subagents.has(session)) payload.agent_id = session;
      const answer = JSON.parse(await runHook(payload, directory));
      if (answer.systemMessage) {
        client.tui?.showToast({ body: { message: answer.systemMessage, variant: "warning" } })?.catch(() => {});
      }
      return answer;
    } catch (error) {
      const what = error.message.trim();
      return { refusal: `busmw-hook failed (${what}), so this is refused. The operator can run: busmw doctor` };
    }
  }

  const callOf = (tool, id, args) => ({ tool_name: tool, tool_use_id: id, tool_input: args ?? {} });

  /** A tool that throws has no `tool.execute.after`. Its error is screened on the way to the model. */
  async function screenError({ tool, callID, sessionID, state }) {
    const ran = running.delete(`${sessionID} ${callID}`) && !DENIED_BY_OPENCODE.test(state.error);
    const response = { error: state.error, output: state.metadata?.output };
    const fields = { ...callOf(tool, callID, state.input), tool_response: response, ran };
    const answer = await ask("PostToolUse", sessionID, fields);
    return answer.refusal ? { error: answer.refusal } : (answer.response ?? response);
  }

  return {
    // A slash command's inline shell runs before any hook. So a script of ours, which has it judged, is the shell.
    config: async (config) => {
      if (config.shell?.startsWith(SHELLS)) return;
      const theirs = config.shell || process.env.SHELL || "bash";
      const name = existsSync(join(SHELLS, basename(theirs))) ? basename(theirs) : "sh";
      process.env[`BUSMW_SHELL_${name}`] = theirs;
      delete process.env.BUSMW_NOT_INLINE; // from an opencode that started this one
      config.shell = join(SHELLS, name);
    },

    "shell.env": async (_, { env }) => {
      env.BUSMW_NOT_INLINE = "1";
    },

    "tool.execute.before": async ({ tool, sessionID, callID }, { args }) => {
      const answer = await ask("PreToolUse", sessionID, callOf(tool, callID, args));
      if (answer.refusal) {
        errors.set(`${sessionID} ${callID}`, { error: answer.refusal });
        throw new Error(answer.refusal);
      }
      if (answer.args) refill(args, answer.args);
      running.add(`${sessionID} ${callID}`);
    },

    "tool.execute.after": async ({ tool, sessionID, callID, args }, result) => {
      if (!result) return; // a subtask that failed
      running.delete(`${sessionID} ${callID}`);
      const isMcp = Array.isArray(result.content);
      const response = isMcp ? result : { output: result.output, attachments: result.attachments };
      const answer = await ask("PostToolUse", sessionID, { ...callOf(tool, callID, args), tool_response: response });
      if (answer.refusal && isMcp) refill(result, { content: [{ type: "text", text: answer.refusal }] });
      else if (answer.refusal) refill(result, { title: result.title, metadata: {}, output: answer.refusal });
      else if (answer.response && isMcp) refill(result, answer.response);
      else if (answer.response) Object.assign(result, answer.response);
    },

    "experimental.chat.messages.transform": async (_, { messages }) => {
      for (const part of messages.flatMap((message) => message.parts)) {
        if (part.type !== "tool" || part.state.status !== "error") continue;
        const key = `${part.sessionID} ${part.callID}`;
        if (!errors.has(key)) errors.set(key, await screenError(part));
        const { error, output } = errors.get(key);
        part.state = { ...part.state, error, metadata: { ...part.state.metadata, output } };
      }
    },

    "chat.message": async ({ sessionID }, { parts }) => {
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic);
      const files = parts.filter((part) => part.type === "file" && part.url?.startsWith("file:"));
      const mentions = files.map((file) => `@"${decodeURIComponent(new URL(file.url).pathname)}"`);
      const prompt = [...typed.map((part) => part.text), ...mentions].join("\n");
      const answer = await ask("UserPromptSubmit", sessionID, { prompt });
      if (answer.refusal) {
        client.tui?.showToast({ body: { message: answer.refusal, variant: "error" } })?.catch(() => {});
        if (process.argv.includes("run")) console.error(answer.refusal); // it shows neither the toast nor the error
        throw new Error(answer.refusal);
      }
      if (answer.context && typed.length) typed.at(-1).text += `\n\n${answer.context}`;
    },

    event: async ({ event: { type, properties } }) => {
      if (type.startsWith("session.") && properties.info?.parentID) subagents.add(properties.info.id);
      const name = {
        "session.created": "SessionStart",
        "session.deleted": "SessionEnd",
        "session.idle": "Stop",
        "session.compacted": "PostCompact",
      }[type];
      if (name) await ask(name, properties.sessionID ?? properties.info?.id);
    },
  };
};
