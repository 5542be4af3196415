CARGO ?= cargo
PORT ?= 5005
BUILT := $(or $(CARGO_TARGET_DIR),target)
# The tests look for it here, wherever Cargo builds.
VENV := target/test-venv

.PHONY: run test lint test-packages
.NOTPARALLEL:

run:
	@gateway/scripts/prepare.sh run
	$(CARGO) build --locked --release -p maestro
	$(BUILT)/release/maestro models pull
	@gateway/scripts/demo.sh $(BUILT)/release/maestro $(PORT)

# Building the whole workspace gives the binary the features of the test build, so nothing compiles twice.
test: $(VENV)/installed
	$(CARGO) build --locked --workspace --bins --tests
	$(BUILT)/debug/maestro models pull
	$(CARGO) test --locked --workspace --no-fail-fast
ifdef MAESTRO_CORPUS
	MAESTRO_CORPUS="$(abspath $(MAESTRO_CORPUS))" $(CARGO) test --locked --workspace --tests -- --ignored corpus
endif

lint: $(VENV)/installed
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
# Each project is checked alone, since their modules share names. The typings stand for the `rasa.*` modules,
# which exist only at run time.
	for project in examples/*/ gateway/template/; do \
		MYPYPATH=core/python:gateway/scripts/typings:$$project $(VENV)/bin/mypy --explicit-package-bases $$project || exit; \
	done

test-packages:
	@gateway/scripts/prepare.sh test

$(VENV)/installed: requirements-test.txt | test-packages
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

include $(wildcard tests/*.mk)
