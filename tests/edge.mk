# An edge box: its package, and its figures. Nothing else should run during a benchmark.

.PHONY: deb deb-arm64 test-package test-llama edge-bench
.PHONY: bench-edge bench-edge-latency bench-edge-tasks bench-edge-listening bench-edge-routing bench-edge-recognition

EDGE = $(BENCH) edge --
HUB ?= $(or $(HF_ENDPOINT),https://huggingface.co)
SMOLLM ?= 360M
LLAMA_SERVER ?= llama-server

deb:
	@gateway/scripts/prepare.sh run
	CARGO=$(CARGO) gateway/scripts/package.sh $$(dpkg --print-architecture)

# From amd64 it needs Rust's aarch64-unknown-linux-gnu target, and the Debian packages g++-aarch64-linux-gnu,
# libasound2-dev:arm64, libstdc++6:arm64 and qemu-user.
deb-arm64:
	CARGO=$(CARGO) gateway/scripts/package.sh arm64

# As root, on a machine where Maestro is not installed. It also needs the Debian package qemu-user.
test-package: deb test-packages
	tests/package.sh $(BUILT)/maestro_*_amd64.deb

edge-bench: test-packages build-bench-edge
	$(BUILT)/release/maestro models pull

bench-edge: bench-edge-latency bench-edge-tasks bench-edge-listening bench-edge-routing bench-edge-recognition

bench-edge-latency: edge-bench
	$(EDGE) calls 1 0 7

bench-edge-tasks: edge-bench
	$(EDGE) calls 4 0 60

bench-edge-listening bench-edge-routing: bench-edge-%: edge-bench
	$(EDGE) $*

bench-edge-recognition: edge-bench $(addprefix target/hub/openai/whisper-base/,config.json preprocessor_config.json vocab.json model.safetensors)
	for line in clean noisy; do $(EDGE) recognition $(abspath target/hub/openai/whisper-base) $$line || exit; done

# It needs llama-server: `micromamba create -p DIR -c conda-forge llama.cpp`, or any other build.
test-llama: edge-bench target/SmolLM2-$(SMOLLM).gguf
	$(EDGE) llama $(LLAMA_SERVER) $(abspath target/SmolLM2-$(SMOLLM).gguf)

target/SmolLM2-%.gguf: $(addprefix target/hub/HuggingFaceTB/SmolLM2-%-Instruct/,config.json tokenizer.json tokenizer_config.json model.safetensors)
	python3 -m venv target/gguf-venv
	target/gguf-venv/bin/pip install --quiet --disable-pip-version-check gguf==0.19.0
	target/gguf-venv/bin/python tests/benches/smollm_to_gguf.py $(<D) $@.partial
	mv $@.partial $@

target/hub/%:
	curl --fail --location --create-dirs --output $@.partial $(HUB)/$(*D)/resolve/main/$(*F)
	mv $@.partial $@
