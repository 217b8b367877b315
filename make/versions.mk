# We are installed beside other people's pins.
LOWEST := .tools/lowest
# The tests that lean on a library, less those of generated files and those that need the dev group.
LOWEST_TESTS := tests/cli tests/hooks tests/masking tests/policy tests/protocol tests/telemetry tests/transport tests/web \
	tests/hosts/python tests/hosts/mcp/test_remote.py $(addprefix tests/validators/test_,pii.py rule.py schema.py sql.py urls.py) \
	--ignore tests/web/console --ignore tests/policy/test_json_schema.py -k 'not pydantic_ai and not generated'
NEIGHBOURS := crewai google-adk langchain langgraph openai-agents pydantic-ai-slim

.PHONY: test-versions
test-versions: setup
	scripts/resolve-beside $(NEIGHBOURS)
	$(BIN)/uv venv --quiet --clear --python $(PYTHON) $(LOWEST)
	$(BIN)/uv pip compile --quiet --python $(LOWEST) --resolution lowest-direct --output-file $(LOWEST)/pins.txt pyproject.toml >/dev/null
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(LOWEST) --requirement $(LOWEST)/pins.txt --editable . --group checks
	$(LOWEST)/bin/pytest -q -n 4 --dist loadfile $(LOWEST_TESTS)
