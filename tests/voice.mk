# The figures of the voice benchmarks. Nothing else should run meanwhile.

.PHONY: bench bench-turns bench-stand-ins bench-engines bench-callrig

bench: bench-turns bench-stand-ins bench-callrig

# On virtual time, so any machine gives the same figures.
# It also needs the Debian packages asterisk-core-sounds-{fr,it,ru}-wav.
bench-turns: test-packages
	$(CARGO) run --locked -p maestro -- models pull
	$(CARGO) test --locked -p maestro-voice --lib -- --ignored --nocapture held_out

bench-stand-ins:
	$(CARGO) build --locked --release -p maestro
	for asr in deepgram deepgram_flux; do for say in sentences choices; do \
		echo "$$asr, $$say"; $(BUILT)/release/maestro bench --calls 15 --asr $$asr --say $$say || exit; \
	done; done

bench-engines:
	$(CARGO) build --locked --release -p maestro
	for engine in asr=deepgram asr=azure asr=openai tts=cartesia tts=azure tts=azure_rest tts=elevenlabs tts=rime tts=openai; do \
		echo "$$engine"; $(BUILT)/release/maestro bench --calls 15 --turns 2 --$$engine || exit; \
	done

# RIG is callrig's folder, CALLRIG its binary, and PIPECAT_PYTHON a Python that has Pipecat.
bench-callrig:
	$(if $(RIG),,$(error set RIG to callrig's folder))
	$(CARGO) build --locked --release -p maestro
	tests/benches/callrig.sh $(RIG) $(BUILT)/release/maestro
