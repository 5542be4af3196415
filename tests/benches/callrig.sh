#!/bin/bash
# Usage: callrig.sh RIG_FOLDER MAESTRO [RUN...]
# Measures Maestro with callrig, and Pipecat too if PIPECAT_PYTHON is set. A run is a number of calls, or `pauses`.
set -euo pipefail
maestro=$(realpath "$2")
cd "$1"
shift 2
(($#)) || set -- 1 15 pauses 400
scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT

# callrig's usual sentences, each with 500 ms of silence in its middle.
pause_clips() {
    for clip in cannot-complete-as-dialed confbridge-invalid number-not-answering \
        please-try-call-later pls-hold-while-try confbridge-removed; do
        local source=/usr/share/asterisk/sounds/en/$clip.wav
        sox "$source" "$scratch/$clip.wav" pad "0.5@$(($(soxi -s "$source") / 2))s"
    done
}

for run; do
    options=(-n "$run")
    if [[ $run == pauses ]]; then
        pause_clips
        options=(-n 6 --turns 3 --barge-every 0 --sounds "$scratch"
            --asr-final-ms 30 --llm-first-token-ms 30 --llm-token-ms 2 --tts-first-byte-ms 30)
    fi
    echo "Maestro, $run"
    OPENAI_API_KEY=rig DEEPGRAM_API_KEY=rig MAESTRO_DATA_DIR=$scratch/data-$run \
        TARGET=http://127.0.0.1:9200/webhooks/twilio_media_streams/webhook \
        ./bench.sh "${options[@]}" -- "$maestro" run agent --port 9200 2>"$scratch/log" || tail "$scratch/log"
    # Pipecat's limit on one core is 15 calls.
    if [[ -n ${PIPECAT_PYTHON:-} && ($run == pauses || $run -le 20) ]]; then
        echo "Pipecat, $run"
        ./bench.sh "${options[@]}" -- "$PIPECAT_PYTHON" pipecat_bot.py --turn vad 2>"$scratch/log" || tail "$scratch/log"
    fi
done
