.PHONY: test-wheel
# Installs the wheel, with only the dependencies that it declares, and follows the manual with it.
test-wheel: setup
	rm -rf .tools/wheel
	$(BIN)/uv build --quiet --out-dir .tools/wheel
	$(BIN)/uv venv --quiet --python $(PYTHON) .tools/wheel/venv
	$(BIN)/uv pip install --quiet --compile-bytecode --python .tools/wheel/venv .tools/wheel/*.whl
	git ls-files bus_middleware | (cd .tools/wheel/venv/lib/python*/site-packages && xargs ls >/dev/null)
	BUSMW_UNDER_TEST="$(CURDIR)/.tools/wheel/venv/bin/busmw" $(BIN)/pytest -q tests/test_docs.py
