# We are installed beside other people's pins.
LOWEST := .tools/lowest
NEIGHBOURS := crewai google-adk langchain langgraph openai-agents pydantic-ai-slim

.PHONY: test-versions
test-versions: setup
	scripts/resolve-beside $(NEIGHBOURS)
	$(BIN)/uv venv --quiet --clear --python $(PYTHON) $(LOWEST)
	$(BIN)/uv pip compile --quiet --python $(LOWEST) --resolution lowest-direct --output-file $(LOWEST)/pins.txt pyproject.toml >/dev/null
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(LOWEST) --requirement $(LOWEST)/pins.txt --editable . --group checks
	$(LOWEST)/bin/pytest -q -n 4 --dist loadfile $(LOWEST_TESTS)
