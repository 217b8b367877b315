.PHONY: bench
# Linux only, on a quiet machine; takes about twelve minutes. OPA comes from conda-forge unless it is installed.
bench: setup node-sdk go-sdk agents frameworks bench-ai
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(BIN)/python --target .tools/bench --group bench
	$(BIN)/uv pip install --quiet --python $(BIN)/python --target .tools/agentdojo agentdojo==0.1.35
	command -v opa >/dev/null || test -x .tools/opa/bin/opa \
		|| micromamba create --yes --quiet --prefix "$(CURDIR)/.tools/opa" --channel conda-forge opa
	PATH="$$PATH:$(CURDIR)/.tools/opa/bin" $(BIN)/python -m benchmarks
	$(BIN)/python benchmarks/validators.py
	$(BIN)/python -m benchmarks.provenance
	$(BIN)/python -m benchmarks.injections
	$(BIN)/python benchmarks/adapters.py
	$(BIN)/python benchmarks/openclaw.py
	$(WITH_NODE) $(OFFLINE) $(BIN)/python -m benchmarks.agents
	for name in adk langchain openai_agents; do \
		$(WITH_NODE) $(OFFLINE) $(FRAMEWORKS)/bin/python -m benchmarks.frameworks.$$name || exit; done
