llm: { provider: openai, model: scripted }
channels: {}
