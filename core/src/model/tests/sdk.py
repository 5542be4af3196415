"""Checks a request against a vendor's types, sends it with that vendor's SDK, and prints what the SDK read."""

import json
import sys
from collections.abc import Iterator

import pydantic

vendor, base, key, body = *sys.argv[1:4], json.loads(sys.argv[4])


def settled(value):
    """Validation is lazy for iterables, and drops unknown keys."""
    if isinstance(value, dict):
        return {name: settled(item) for name, item in value.items()}
    return [settled(item) for item in value] if isinstance(value, (list, Iterator)) else value


def checked(request_type):
    adapter = pydantic.TypeAdapter(request_type)
    assert settled(adapter.validate_python(body)) == body
    return {name: value for name, value in body.items() if name != "stream"}


if vendor == "openai":
    import openai
    from openai.lib.streaming.chat import ChatCompletionStreamState
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

    state = ChatCompletionStreamState()
    client = openai.OpenAI(base_url=base, api_key=key)
    for chunk in client.chat.completions.create(stream=True, **checked(CompletionCreateParamsStreaming)):
        state.handle_chunk(chunk)
    reply = state.get_final_completion()
    message, tokens = reply.choices[0].message, (reply.usage.prompt_tokens, reply.usage.completion_tokens)
    call = message.tool_calls[0]
    read = [message.content, call.id, call.function.name, json.loads(call.function.arguments)]
elif vendor == "responses":
    import openai
    from openai.types.responses.response_create_params import ResponseCreateParamsStreaming

    client = openai.OpenAI(base_url=base, api_key=key)
    _, words, done, end = client.responses.create(stream=True, **checked(ResponseCreateParamsStreaming))
    for event in (words, done):
        type(event).model_validate(event.to_dict())
    tokens = (end.response.usage.input_tokens, end.response.usage.output_tokens)
    read = [words.delta, done.item.call_id, done.item.name, json.loads(done.item.arguments)]
else:
    import anthropic
    from anthropic.types.message_create_params import MessageCreateParamsStreaming

    client = anthropic.Anthropic(base_url=base, api_key=key)
    with client.messages.stream(**checked(MessageCreateParamsStreaming)) as stream:
        reply = stream.get_final_message()
    _, text, call = reply.content
    tokens = (reply.usage.input_tokens + reply.usage.cache_read_input_tokens, reply.usage.output_tokens)
    read = [text.text, call.id, call.name, call.input]

print(json.dumps([*read, {"prompt_tokens": tokens[0], "completion_tokens": tokens[1]}]))
