# The real coding agents against a scripted model, with no network but loopback. Linux only.
AGENTS := .tools/agents
AGENT_PACKAGES := @anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 @google/gemini-cli@0.72.0 \
	@github/copilot@1.0.102 opencode-ai@1.19.5 prettier@3.10.3
WITH_NODE := PATH="$(CURDIR)/.tools/node24/bin:$$PATH:/usr/sbin"
# Anyone but root needs a user namespace to make a network namespace.
OFFLINE := unshare --net $(if $(filter 0,$(shell id -u)),,--map-root-user) sh -c 'ip link set lo up && exec "$$@"' sh

$(AGENTS)/ready: make/agents.mk | .tools/node24/bin/node
	$(WITH_NODE) npm install --prefix $(AGENTS) --silent --no-audit --no-fund --no-package-lock --no-save $(AGENT_PACKAGES)
	touch $@

.PHONY: agents test-agents
agents: setup $(AGENTS)/ready
	$(WITH_NODE) scripts/get-program ip iproute2

test-agents: agents
	$(WITH_NODE) $(AGENTS)/node_modules/.bin/prettier --print-width 120 --check bus_middleware/hosts/opencode/plugin.js
	$(WITH_NODE) $(OFFLINE) $(BIN)/pytest -q -m slow -n 2 --dist loadgroup tests/agents
