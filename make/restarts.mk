.PHONY: test-restarts
test-restarts: setup
	$(BIN)/pytest -q -n 4 -m 'restarts and not slow'
