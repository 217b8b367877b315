.PHONY: test-monitoring
test-monitoring: setup
	scripts/get-program promtool prometheus
	$(BIN)/pytest -q -m slow tests/deploy/test_monitoring.py
