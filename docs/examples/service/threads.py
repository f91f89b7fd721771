"""A chat service with one of the commonest bugs: it never checks whose thread it is asked for."""

from itertools import count

from flask import Flask, request

app = Flask(__name__)
threads, numbers = {}, count(1)


@app.post("/chat")
def chat():
    tenant, number = request.headers["x-tenant"], request.json.get("thread") or next(numbers)
    thread = threads.setdefault(number, {"tenant": tenant, "messages": []})
    thread["messages"].append(request.json["text"])
    return {"thread": number, "reply": thread["messages"][0]}
