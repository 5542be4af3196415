# The benchmarks in tests/benches. Nothing else should run meanwhile.

# Naming both packages gives them one set of features, so nothing compiles twice.
BENCH := $(CARGO) bench --locked -p maestro -p maestro-tests --bench
build-bench-%:
	$(CARGO) build --locked --release -p maestro -p maestro-tests --bin maestro --bench $*

BENCHES := $(addprefix bench-,text chat admin carriers catalog interfaces)
FAILING ?= asr:deepgram tts:deepgram model
.PHONY: $(BENCHES) bench-failover

$(BENCHES): bench-%: build-bench-%
	$(BENCH) $*

bench-catalog: $(VENV)/installed
bench-interfaces: $(VENV)/installed $(NODE)/.package-lock.json

bench-failover: build-bench-failover
	ulimit -n 4096; $(BENCH) failover -- 200 $(FAILING)
