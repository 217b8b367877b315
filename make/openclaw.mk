# The OpenClaw plugin in a real gateway, and the engine against OpenClaw's own hook runner.
OPENCLAW_NODE := .tools/node24
OPENCLAW := .tools/openclaw/node_modules/.bin
OPENCLAW_SCRIPTS := $(filter-out %/catalog.js,$(wildcard bus_middleware/hosts/openclaw/plugin/*.js))
OPENCLAW_SCRIPTS += tests/hosts/openclaw/*.mjs benchmarks/openclaw.mjs

$(OPENCLAW_NODE)/bin/node:
	micromamba create --yes --quiet --prefix "$(CURDIR)/$(OPENCLAW_NODE)" --channel conda-forge "nodejs>=24.16,<25"

$(OPENCLAW)/openclaw: | $(OPENCLAW_NODE)/bin/node
	PATH="$(CURDIR)/$(OPENCLAW_NODE)/bin:$$PATH" npm install --prefix .tools/openclaw --silent --no-audit --no-fund \
		openclaw@2026.9.6 prettier@3.10.3

.PHONY: test-openclaw
test-openclaw: setup $(OPENCLAW)/openclaw
	$(OPENCLAW)/prettier --print-width 120 --check $(OPENCLAW_SCRIPTS)
	$(BIN)/pytest -q -m slow tests/hosts/openclaw
