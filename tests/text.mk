.PHONY: bench-text bench-chat bench-admin

# Naming both packages gives them one set of features, so nothing compiles twice.
bench-text bench-chat bench-admin: bench-%:
	$(CARGO) build --locked --release -p maestro -p maestro-tests --bin maestro --bench $*
	$(CARGO) bench --locked -p maestro -p maestro-tests --bench $*
