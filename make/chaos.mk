.PHONY: chaos chaos-short
SEED ?= 1
CHAOS = $(BIN)/python -m chaos --seed $(SEED)

chaos: setup
	$(CHAOS)

# Each kind of fault once. Then the proof that the checker can fail: with `onFailure: skip`, it must see wrong allows.
chaos-short: setup
	$(CHAOS) --faults 22 --decisions 20000 --rate 500
	$(CHAOS) --faults 1 --decisions 0 --rate 500 --only kill-plugin --on-failure skip | grep '^BROKEN no wrong allow'
