# builtin needs no key and no network. For a hosted model, replace the block with, for example:
#   llm: { provider: openai, model: gpt-5.4-mini, api_key_env: OPENAI_API_KEY }
llm:
  provider: builtin

# With no credential, a channel serves only this machine. See docs/channels.md.
channels:
  rest:
    enabled: true
  websocket:
    enabled: true
  twilio_media_streams:
    asr: { name: whisper }
    tts: { name: piper }
