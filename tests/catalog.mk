.PHONY: bench-catalog

bench-catalog: $(VENV)/installed
	$(CARGO) build --locked --release -p maestro -p maestro-tests --bin maestro --bench catalog
	$(CARGO) bench --locked -p maestro -p maestro-tests --bench catalog
