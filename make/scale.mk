.PHONY: test-scale
test-scale: setup
	$(BIN)/pytest -q -s -m slow tests/service/log/test_scale.py tests/service/observers/test_observers.py
