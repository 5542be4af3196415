.PHONY: bench-text

# Naming both packages gives them one set of features, so nothing compiles twice.
bench-text:
	$(CARGO) build --locked --release -p maestro -p maestro-tests --bin maestro --bench text
	$(CARGO) bench --locked -p maestro -p maestro-tests --bench text
