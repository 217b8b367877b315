.PHONY: test-restarts
test-restarts: setup
	$(BIN)/pytest -q -n 4 --dist loadgroup -m 'restarts and not slow'
