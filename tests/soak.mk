SOAKS := $(addprefix soak-,kills nodes disk restart leaks overload watched)
.PHONY: soak $(SOAKS)

soak: $(SOAKS)

soak-disk: WITHIN := unshare --map-root-user --mount

# Naming both packages gives them one set of features, so nothing compiles twice.
$(SOAKS): soak-%:
	$(CARGO) build --locked --release -p maestro -p maestro-tests --bin maestro --bench soak
	$(WITHIN) $(CARGO) bench --locked -p maestro -p maestro-tests --bench soak -- $*

FUZZ_SECONDS ?= 180
PARSERS ?= conditions skills twilio jambonz audiocodes genesys browser audiosocket
.PHONY: fuzz

fuzz:
	RUSTC_WORKSPACE_WRAPPER=$(abspath tests/fuzz/instrument.sh) $(CARGO) build --locked -p maestro-fuzz
	tests/fuzz/run.sh $(BUILT) $(FUZZ_SECONDS) $(PARSERS)
