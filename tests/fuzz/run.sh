#!/usr/bin/env bash
# Usage: run.sh BUILD_FOLDER SECONDS PARSER..., from the checkout's root. What it finds is kept in BUILD_FOLDER/fuzz.
set -euo pipefail
built=$1 seconds=$2
export PROJECT=$built/fuzz/project
mkdir -p "$PROJECT/skills"
shop=core/src/orchestrator/tests/shop
cp $shop/*.yml "$PROJECT" && cp -r $shop/skills/{order,identify} "$PROJECT/skills"
for parser in "${@:3}"; do
    corpus=$built/fuzz/$parser
    mkdir -p "$corpus"
    case $parser in
    skills) find $shop examples config/built_in -name skill.md -exec cp --backup=numbered {} "$corpus" \; ;;
    conditions) split --lines=1 tests/fuzz/seeds/conditions "$corpus/" ;;
    *) cp tests/fuzz/seeds/"$parser"* "$corpus" ;;
    esac
    echo "$parser"
    PARSER=$parser "$built/debug/maestro-fuzz" -max_total_time="$seconds" -timeout=10 -max_len=8192 \
        -artifact_prefix="$corpus-" "$corpus" 2>"$corpus.log" || { tail -40 "$corpus.log" && exit 1; }
    grep DONE "$corpus.log"
done
