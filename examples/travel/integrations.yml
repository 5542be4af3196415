# Put OPENAI_API_KEY in the environment or in .env. For other providers, see docs/models.md.
llm:
  provider: openai
  model: gpt-5.4-mini

channels:
  rest:
    enabled: true
  websocket:
    enabled: true

# lib/airline.py keeps its bookings in memory, so all conversations have to share one process.
python:
  workers: 1
