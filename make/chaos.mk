.PHONY: chaos chaos-short
SEED ?= 1
CHAOS = $(BIN)/python -m chaos --seed $(SEED)

chaos: setup
	$(CHAOS)

# Each kind of fault once. Then the proof that the checker can fail: with `onFailure: skip`, it must see wrong allows.
# Not cut-node, from which nats-server 2.9.10 does not always recover.
chaos-short: setup
	$(CHAOS) --faults 21 --decisions 20000 --rate 500 --spare-s 2 --skip cut-node
	$(CHAOS) --faults 1 --decisions 0 --rate 500 --only kill-plugin --on-failure skip | grep '^BROKEN no wrong allow'
