# The console, in headless Chromium. If none is on PATH, this installs Debian's, which takes root.
PRETTIER := .tools/console/node_modules/.bin/prettier
APT = $(if $(filter 0,$(shell id -u)),,sudo) env DEBIAN_FRONTEND=noninteractive apt-get -qq

$(PRETTIER):
	npm install --prefix .tools/console --silent --ignore-scripts prettier@3.10.3

.PHONY: test-console
test-console: setup $(PRETTIER)
	$(PRETTIER) --print-width 120 --check bus_middleware/web/console
	command -v chromium >/dev/null || { $(APT) update && $(APT) install --yes --no-install-recommends chromium fonts-liberation; }
	$(BIN)/pytest -q -m slow tests/web/console
