# builtin needs no key and no network, and follows ordered blocks. To follow prose too, name a model:
#   llm: { provider: openai, model: gpt-5.4-mini, api_key_env: OPENAI_API_KEY }
llm:
  provider: builtin

# With no `token`, a channel serves only this machine.
channels:
  rest:
    enabled: true
  websocket:
    enabled: true
  # Phone calls, with local speech recognition and synthesis. Enable it, start `maestro run`,
  # and try it with `maestro call --say "Hello"`.
  twilio_media_streams:
    enabled: false
