.PHONY: bench-text

bench-text:
	$(CARGO) build --locked --release -p maestro
	$(CARGO) bench --locked -p maestro-tests --bench text
