"""Answers a recruiter's questions about a candidate, and books interviews."""

import json
import uuid

import httpx
from django.conf import settings
from django.core.cache import cache

from .models import Interview

DAY = {"type": "object", "properties": {"day": {"type": "string"}}, "required": ["day"]}
TOOLS = [{"type": "function", "function": {"name": "book", "parameters": DAY}}]

http = httpx.Client(trust_env=False)


def book(candidate_id, day, idempotency_key):
    Interview.objects.get_or_create(key=idempotency_key, candidate_id=candidate_id, day=day)
    return f"Booked for {day}."


def book_with_a_retry(candidate, day):
    key = uuid.uuid4().hex
    try:
        return book(candidate.id, day, key)
    except (ConnectionError, TimeoutError):
        return book(candidate.id, day, key)  # The same key, since the first call may have worked.


def ask(candidate, question):
    last_question = f"last-question:{candidate.id}"
    context = f"Resume: {candidate.resume}\nLast question: {cache.get(last_question)}"
    messages = [{"role": "system", "content": context}, {"role": "user", "content": question}]
    while True:
        request = {"model": "any", "messages": messages, "tools": TOOLS}
        reply = http.post(f"{settings.MODEL_URL}/v1/chat/completions", json=request)
        message = reply.raise_for_status().json()["choices"][0]["message"]
        if not message.get("tool_calls"):
            cache.set(last_question, question)
            return message["content"]
        messages.append(message)
        for call in message["tool_calls"]:
            result = book_with_a_retry(candidate, **json.loads(call["function"]["arguments"]))
            messages.append({"role": "tool", "tool_call_id": call["id"], "content": result})
