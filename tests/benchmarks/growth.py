"""What a further turn of a chat, and a further token of a stream, add to a complete ``assertIsolated``."""

import asyncio

from harbortest import Harness, canary

from .measure import cpu_seconds, duration, peak_bytes


async def model(messages):
    return await asyncio.sleep(0.01, messages[-1])


async def streaming_model(prompt, tokens):
    yield prompt
    for number in range(tokens):
        yield await asyncio.sleep(0.01, f" word{number}")


def check_chat(turns):
    def chat(who):
        for turn in range(turns):
            yield (who.tenant_id, who.user_id, who.session_id), f"Note {turn} is {canary(who)}"

    def make_agent():
        histories = {}

        async def answer(request):
            key, text = request
            histories.setdefault(key, []).append(text)
            return await model(histories[key])

        return answer

    with Harness() as harness:
        harness.watch(model)
        return harness.assert_isolated(make_agent, chat)


def check_stream(tokens):
    async def answer(text):
        return "".join([token async for token in streaming_model(text, tokens)])

    with Harness() as harness:
        harness.watch(streaming_model)
        return harness.assert_isolated(lambda: answer)


def row(title, check, size):
    found = []
    seconds = cpu_seconds(lambda: found.append(check(size)))
    assert found[0].complete
    return [title, f"{found[0].runs:,}", duration(seconds), f"{peak_bytes(lambda: check(size)) / 2**20:.0f} MB"]


def rows():
    yield ["Agent", "Runs", "CPU", "Peak memory"]
    for turns in (5, 20, 40):
        yield row(f"A chat of {turns} turns", check_chat, turns)
    for tokens in (20, 200):
        yield row(f"A stream of {tokens} tokens", check_stream, tokens)
