.PHONY: test-deploy
# Needs systemd-analyze. Compose and kubectl come from conda-forge, unless they are installed already.
test-deploy: setup
	scripts/get-program nginx
	@PATH="$(CURDIR)/.tools/deploy/bin:$$PATH"; \
	{ command -v docker-compose && command -v kubectl; } >/dev/null \
		|| micromamba create --yes --quiet --prefix "$(CURDIR)/.tools/deploy" --channel conda-forge docker-compose kubernetes-client; \
	$(BIN)/pytest -q -m slow tests/deploy --ignore tests/deploy/test_monitoring.py
