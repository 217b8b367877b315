// node offered.mjs OPENCLAW: prints the schema of each tool that OpenClaw and its bundled plugins can offer a model.

import { globSync, readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { pathToFileURL } from "node:url";

const folder = process.argv[2];
const sdk = createRequire(`${folder}/`).resolve("openclaw/plugin-sdk/agent-harness");
const { createOpenClawCodingTools } = await import(pathToFileURL(sdk));

const plugins = globSync(`${folder}/node_modules/openclaw/dist/extensions/*/openclaw.plugin.json`)
  .map((file) => JSON.parse(readFileSync(file, "utf8")))
  .filter(({ contracts }) => contracts?.tools?.length);
const [descriptors] = globSync(`${folder}/node_modules/openclaw/dist/core-tool-factory-descriptors-*.mjs`);
const listCore = Object.values(await import(pathToFileURL(descriptors))).find(({ name }) => name.startsWith("list"));
const declared = [...listCore().map(({ name }) => name), ...plugins.flatMap(({ contracts }) => contracts.tools)];
const model = { primary: "openai/any" };
const config = {
  tools: { profile: "full", alsoAllow: declared },
  plugins: { entries: Object.fromEntries(plugins.map(({ id }) => [id, { enabled: true }])) },
  agents: {
    defaults: { imageModel: model, pdfModel: model, mediaModels: { image: model, music: model, video: model } },
  },
};
const tools = createOpenClawCodingTools({
  config,
  workspaceDir: process.cwd(),
  agentDir: process.cwd(),
  sessionKey: "agent:main:main",
  senderIsOwner: true,
  modelHasVision: true,
  clientCaps: ["ui-commands", "inline-widgets"],
  taskSuggestionDeliveryMode: "gateway",
  githubPublicationAvailable: true,
});

// A tool that needs an account or a device is not built here, and is known by its name alone.
const schemas = [...declared.map((name) => [name, {}]), ...tools.map(({ name, parameters }) => [name, parameters])];
process.stdout.write(JSON.stringify(Object.fromEntries(schemas)), () => process.exit());
