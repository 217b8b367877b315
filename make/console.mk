# The console, in headless Chromium and Firefox, with no network but loopback. One test runs a real coding agent.
# A browser that is not on PATH is installed from Debian, which takes root.
PRETTIER := .tools/console/node_modules/.bin/prettier
APT = $(if $(filter 0,$(shell id -u)),,sudo) env DEBIAN_FRONTEND=noninteractive apt-get -qq

$(PRETTIER):
	npm install --prefix .tools/console --silent --ignore-scripts prettier@3.10.3

.PHONY: test-console
test-console: agents $(PRETTIER)
	$(PRETTIER) --print-width 120 --check bus_middleware/web/console
	for browser in chromium firefox-esr; do command -v $$browser >/dev/null || \
		{ $(APT) update && $(APT) install --yes --no-install-recommends $$browser fonts-liberation; } || exit; done
	$(WITH_NODE) $(OFFLINE) $(BIN)/pytest -q -m slow -n 2 --dist loadfile tests/web/console
