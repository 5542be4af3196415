SOAKS := $(addprefix soak-,kills nodes disk restart leaks overload watched)
.PHONY: soak $(SOAKS)

soak: $(SOAKS)

soak-disk: WITHIN := unshare --map-root-user --mount

$(SOAKS): soak-%: build-bench-soak
	$(WITHIN) $(BENCH) soak -- $*

FUZZ_SECONDS ?= 180
PARSERS ?= conditions skills twilio jambonz audiocodes genesys browser audiosocket
.PHONY: fuzz

fuzz:
	RUSTC_WORKSPACE_WRAPPER=$(abspath tests/fuzz/instrument.sh) $(CARGO) build --locked -p maestro-fuzz
	tests/fuzz/run.sh $(BUILT) $(FUZZ_SECONDS) $(PARSERS)
