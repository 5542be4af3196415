.PHONY: bench-carriers

# Naming both packages gives them one set of features, so nothing compiles twice.
bench-carriers:
	$(CARGO) build --locked --release -p maestro -p maestro-tests --bin maestro --bench carriers
	$(CARGO) bench --locked -p maestro -p maestro-tests --bench carriers
