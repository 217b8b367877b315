# The Node and Go SDKs, and the protocol that they share with Python.
GO_SDK := bus-middleware/busmw
GO_EXAMPLES := $(addprefix $(GO_SDK)/examples/,$(notdir $(wildcard workers/go/examples/*)))

.PHONY: node-sdk go-sdk conformance test-sdks
workers/node/node_modules/.ready: workers/node/package.json
	cd workers/node && npm install --silent --ignore-scripts --no-audit --no-fund
	touch $@

node-sdk: workers/node/node_modules/.ready
	cd workers/node && npm run --silent build

# Leaves the examples in .tools/go/bin.
go-sdk: setup
	workers/get-go
	workers/debian-go build -o .tools/go/bin/ $(GO_EXAMPLES)

conformance: setup node-sdk go-sdk
	$(BIN)/busmw conformance --strict -- $(BIN)/busmw worker workers/python/conformance.py
	$(BIN)/busmw conformance --strict -- node workers/node/dist/cli.js workers/node/examples/conformance.mjs
	$(BIN)/busmw conformance --strict -- .tools/go/bin/conformance

test-sdks: setup node-sdk go-sdk
	cd workers/node && npx prettier --check . && node --test test/*.test.mjs
	unformatted=$$($$(go env GOROOT)/bin/gofmt -l workers/go tests/sdks) && echo "$$unformatted" && test -z "$$unformatted"
	workers/debian-go vet $(GO_SDK) $(GO_EXAMPLES)
	workers/debian-go test $(GO_SDK)
	$(BIN)/pytest -q -n 2 -m slow tests/sdks tests/conformance
