# The figures of fail-over and of the hosted engines. Nothing else should run meanwhile.

.PHONY: bench-failover bench-engines

FAILING ?= asr:deepgram tts:deepgram model

# Naming both packages gives them one set of features, so nothing compiles twice.
bench-failover:
	$(CARGO) build --locked --release -p maestro -p maestro-tests --bin maestro --bench failover
	ulimit -n 4096; $(CARGO) bench --locked -p maestro -p maestro-tests --bench failover -- 200 $(FAILING)

bench-engines:
	$(CARGO) build --locked --release -p maestro
	for engine in asr=deepgram asr=azure asr=openai tts=cartesia tts=azure tts=azure_rest tts=elevenlabs tts=rime tts=openai; do \
		echo "$$engine"; $(BUILT)/release/maestro bench --calls 15 --turns 2 --$$engine || exit; \
	done
