# The real agent frameworks with scripted models, in an environment of their own and with no network but loopback.
FRAMEWORKS := .tools/frameworks

$(FRAMEWORKS)/ready: .venv/ready
	$(BIN)/uv venv --quiet --clear --python $(PYTHON) $(FRAMEWORKS)
	$(BIN)/uv pip install --quiet --compile-bytecode --python $(FRAMEWORKS) --editable . --group frameworks
	touch $@

.PHONY: frameworks test-frameworks
frameworks: $(FRAMEWORKS)/ready
	PATH="$$PATH:/usr/sbin" scripts/get-program ip iproute2

test-frameworks: frameworks
	$(FRAMEWORKS)/bin/mypy --cache-dir $(FRAMEWORKS)/mypy $$(find bus_middleware/integrations -name '*.py')
	PATH="$$PATH:/usr/sbin" $(OFFLINE) $(FRAMEWORKS)/bin/pytest -q -n 2 --dist loadfile tests/integrations
