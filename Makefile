CARGO ?= cargo
PORT ?= 5005
BUILT := $(or $(CARGO_TARGET_DIR),target)
# The tests look for it here, wherever Cargo builds.
VENV := target/test-venv
NODE := tests/node_modules

.PHONY: run talk test lint test-packages
.NOTPARALLEL:

run:
	@gateway/scripts/prepare.sh run
	$(CARGO) build --locked --release -p maestro
	$(BUILT)/release/maestro models pull
	@gateway/scripts/demo.sh $(BUILT)/release/maestro $(PORT)

talk:
	@gateway/scripts/prepare.sh run
	$(CARGO) build --locked --release -p maestro
	@echo 'Say "What is my balance?", "I lost my debit card" or "Move fifty dollars to my savings". The PIN is 4821.'
	$(BUILT)/release/maestro talk examples/bank

# Building the whole workspace gives the binary the features of the test build, so nothing compiles twice.
test: $(VENV)/installed $(NODE)/.package-lock.json
	$(CARGO) build --locked --workspace --bins --tests
	$(BUILT)/debug/maestro models pull
	$(CARGO) test --locked --workspace --no-fail-fast
ifdef MAESTRO_CORPUS
	MAESTRO_CORPUS="$(abspath $(MAESTRO_CORPUS))" $(CARGO) test --locked --workspace --tests -- --ignored corpus
endif

lint: $(VENV)/installed $(NODE)/.package-lock.json
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	$(NODE)/.bin/biome check --error-on-warnings
	$(NODE)/.bin/tsc --project channels/widget
	$(NODE)/.bin/tsc --project gateway/console
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
# Each project is checked alone, since their modules share names. The typings stand for the `rasa.*` modules,
# which exist only at run time.
	for project in examples/*/ gateway/template/ gateway/catalog/ gateway/catalog-template/; do \
		MYPYPATH=core/python:gateway/scripts/typings:$$project $(VENV)/bin/mypy --explicit-package-bases $$project || exit; \
	done

test-packages:
	@gateway/scripts/prepare.sh test

$(VENV)/installed: requirements-test.txt | test-packages
	python3 -m venv $(VENV)
	$(VENV)/bin/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@

$(NODE)/.package-lock.json: tests/package-lock.json | test-packages
	npm ci --prefix tests --no-audit --no-fund
	touch $@

include $(wildcard tests/*.mk)
