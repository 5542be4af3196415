#!/bin/sh
# Stands before rustc, and adds libFuzzer's counters to the crates that hold the parsers.
case $CARGO_PKG_NAME in
maestro-config | maestro-channels | maestro-fuzz)
    exec "$@" -Copt-level=1 -Cdebug-assertions=on -Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3 \
        -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
        -Cllvm-args=-sanitizer-coverage-trace-compares
    ;;
*) exec "$@" ;;
esac
