# The Node package's host client, packed and installed beside Vercel's real `ai`, with no network but loopback.
AI := .tools/ai
AI_PACKAGES := ai@7.1.24 @ai-sdk/mcp@2.0.108 zod@4.7.0 @types/node@24.10.1 @types/json-schema@7.0.15
AI_SCRIPTS := tests/hosts/ai/*.mjs examples/vercel_ai_agent.mts benchmarks/frameworks/typescript.mjs

.PHONY: ai test-ai bench-ai
ai: setup node-sdk | .tools/node24/bin/node
	$(WITH_NODE) scripts/get-program ip iproute2
	mkdir -p $(AI) && rm -rf $(AI)/node_modules/bus-middleware $(AI)/node_modules/.package-lock.json
	cd $(AI) && npm pack --silent --ignore-scripts ../../workers/node >/dev/null
	$(WITH_NODE) npm install --prefix $(AI) --silent --no-audit --no-fund --no-package-lock --no-save --ignore-scripts \
		--prefer-offline $(AI_PACKAGES) $(CURDIR)/$(AI)/bus-middleware-*.tgz

test-ai: ai
	workers/node/node_modules/.bin/prettier --print-width 120 --check $(AI_SCRIPTS)
	$(WITH_NODE) $(OFFLINE) $(BIN)/pytest -q -m slow tests/hosts/ai

bench-ai: ai
	$(WITH_NODE) $(BIN)/python -m benchmarks.frameworks.typescript
