"""Usage: sdks.py HOST:PORT KEY. The SDKs parse leniently, so each message is also validated by their own types."""

import base64
import io
import json
import sys
import wave

import cartesia
import deepgram
import openai
from cartesia.types import WebsocketResponse
from deepgram.listen.v1.types import ListenV1Results
from deepgram.listen.v2.types import ListenV2TurnInfo
from deepgram.speak.v1.types import SpeakV1Flushed, SpeakV1Text
from elevenlabs import types as eleven
from pydantic import TypeAdapter
from websockets.sync.client import connect

address, key = sys.argv[1:]
http, ws = f"http://{address}", f"ws://{address}"
TEXT, HEARD = "Hi & bye.", "Two tickets."
SAMPLES = len(TEXT) * 480
SOUND = b"\x00\x10" * 4000


def check_deepgram():
    environment = deepgram.DeepgramClientEnvironment(base=http, production=ws, agent=ws, agent_rest=http)
    client = deepgram.DeepgramClient(api_key=key, environment=environment)
    audio = {"encoding": "linear16", "sample_rate": "8000"}
    with client.listen.v1.connect(model="nova-3", **audio) as nova:
        nova.send_media(SOUND)
        nova.send_finalize()
        results = ListenV1Results.model_validate(nova.recv().dict())
        assert results.from_finalize and results.channel.alternatives[0].transcript == HEARD
    with client.listen.v2.connect(model="flux-general-en", **audio) as flux:
        flux.send_media(SOUND)
        flux.send_force_end_turn()
        turns = (ListenV2TurnInfo.model_validate(dict(message)) for message in flux)
        assert next(turn for turn in turns if turn.event == "EndOfTurn").transcript == HEARD
    with client.speak.v1.connect(model="aura-2-thalia-en", **audio) as aura:
        aura.send_text(SpeakV1Text(text=TEXT))
        aura.send_flush()
        spoken = b""
        while isinstance(message := aura.recv(), bytes):
            spoken += message
        assert SpeakV1Flushed.model_validate(message.dict()).type == "Flushed" and len(spoken) == 2 * SAMPLES


def check_cartesia():
    client = cartesia.Cartesia(api_key=key, base_url=http, websocket_base_url=ws)
    output = {"container": "raw", "encoding": "pcm_mulaw", "sample_rate": 8000}
    with client.tts.websocket_connect() as connection:
        context = connection.context(model_id="sonic-3.6", voice="v", output_format=output, add_timestamps=True)
        context.push(TEXT)
        context.no_more_inputs()
        messages = [TypeAdapter(WebsocketResponse).validate_python(it.to_dict()) for it in context.receive()]
    assert sum(len(base64.b64decode(it.data)) for it in messages if it.type == "chunk") == SAMPLES
    assert [it.word_timestamps.words[0] for it in messages if it.type == "timestamps"] == TEXT.split()


def check_elevenlabs():
    """Its SDK has the types of the multi-context socket, but no client for it."""
    url = f"{ws}/v1/text-to-speech/v/multi-stream-input?output_format=ulaw_8000"
    with connect(url, additional_headers={"xi-api-key": key}, proxy=None) as socket:
        for request in [
            eleven.InitialiseContext(text=" ", context_id="c"),
            eleven.SendTextMulti(text=TEXT, context_id="c"),
            eleven.FlushContext(context_id="c", flush=True),
        ]:
            socket.send(request.json())
        chunks = [eleven.AudioOutputMulti.model_validate(json.loads(socket.recv()))]
        socket.send(eleven.CloseContext(context_id="c", close_context=True).json())
        while "audio" in (message := json.loads(socket.recv())):
            chunks.append(eleven.AudioOutputMulti.model_validate(message))
    assert eleven.FinalOutputMulti.model_validate(message).is_final
    assert sum(len(base64.b64decode(chunk.audio)) for chunk in chunks) == SAMPLES
    assert [(it.context_id, it.alignment.char_durations_ms) for it in chunks] == [("c", [60])] * len(TEXT)


def check_openai():
    client = openai.OpenAI(api_key=key, base_url=f"{http}/v1")
    file = io.BytesIO()
    with wave.open(file, "wb") as writer:
        writer.setparams((1, 2, 8000, 0, "NONE", ""))
        writer.writeframes(SOUND)
    assert client.audio.transcriptions.create(model="m", file=("a.wav", file.getvalue())).text == HEARD
    spoken = client.audio.speech.create(model="m", voice="alloy", input=TEXT, response_format="wav").read()
    with wave.open(io.BytesIO(spoken)) as reader:
        assert len(reader.readframes(24_000)) == 6 * SAMPLES


check_deepgram()
check_cartesia()
check_elevenlabs()
check_openai()
