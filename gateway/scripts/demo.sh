#!/usr/bin/env bash
# Usage: demo.sh MAESTRO PORT, from the checkout's root.
# Serves the example, and says what to try once it is ready.
set -euo pipefail
maestro=$(realpath "$1")

invite() {
    cat <<END

Harbor Bank is open. Ctrl-C closes it. In another terminal, phone it:

  $(printf %q "$maestro") call $1 --out call.wav \\
    --say "I lost my debit card" "Four eight two one" "Yes please"

Or type to it:

  $(printf %q "$maestro") chat $(printf %q "$PWD/examples/bank")

Things to say:
  "What is my balance?"
  "I lost my debit card"
  "Move fifty dollars to my savings"

The demo PIN is 4821.

END
}

relay_log() {
    # The daemon still logs while it stops.
    trap '' INT TERM
    while IFS= read -r line; do
        printf '%s\n' "$line" >&2
        if [[ $line == *"ready, listening on "* ]]; then invite "${line##* }"; fi
    done
}

exec "$maestro" run examples/bank --port "$2" --log info 2> >(relay_log)
