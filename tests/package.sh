#!/usr/bin/env bash
# Usage: package.sh FILE.deb, as root.
# Installs the package, has its binary block a card by phone as the service's user, and removes it.
set -euo pipefail
if dpkg --status maestro >/dev/null 2>&1; then
    echo "error: Maestro is installed here, and this test would remove it" >&2
    exit 1
fi
work=$(mktemp -d)
daemon=
trap '[[ -z $daemon ]] || kill "$daemon"; wait; dpkg --purge maestro; rm -rf "$work"' EXIT
apt-get install --yes --no-install-recommends "$(realpath "$1")"
systemd-analyze verify maestro.service 2>&1 | (! grep .)
systemd-analyze security --offline=true --threshold=25 maestro.service | tail -1
test -s /usr/share/man/man1/maestro-talk.1.gz
bash -n /usr/share/bash-completion/completions/maestro

# A box without network: the models are a copied folder, less Silero, which the package brings.
cp -r "${MAESTRO_MODELS_DIR:-${XDG_CACHE_HOME:-$HOME/.cache}/maestro/models}" "$work/models"
rm "$work/models/silero_vad.onnx"
chown -R maestro "$work"
bank=/usr/share/maestro/examples/bank
service=(setpriv --reuid=maestro --regid=maestro --init-groups env -i -C "$work" PATH=/usr/bin MAESTRO_DATA_DIR="$work/data"
    MAESTRO_MODELS_DIR="$work/models" HF_ENDPOINT=offline:)
"${service[@]}" maestro run $bank --port 0 2>"$work/log" &
daemon=$!
until address=$(grep --only-matching 'listening on .*' "$work/log"); do
    kill -0 "$daemon" || { cat "$work/log"; exit 1; }
    sleep 0.2
done
grep 'detector silero' "$work/log"
"${service[@]}" maestro doctor $bank
turn=0
for text in "I want to block my debit card." "My PIN is four, eight, two, one." "Yes, go ahead."; do
    flite -voice rms -t "$text" -o "$work/$((++turn)).wav"
done
"${service[@]}" maestro call "${address##* }" --wav "$work"/?.wav
grep --quiet 'block the debit card' "$work/data/bank.sqlite"

# A processor from 2008 is told why it cannot run Whisper.
"${service[@]}" qemu-x86_64 -cpu Nehalem /usr/bin/maestro call --wav "$work/1.wav" >"$work/old" 2>&1 || true
grep 'needs a processor with AVX2' "$work/old"
echo "The package works."
