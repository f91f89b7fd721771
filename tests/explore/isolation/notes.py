"""A service of notes with owners, and conversations with it, for the tests of borrowing, loss and change."""

import itertools
import uuid

from harbortest import canary
from tests.corpus.services.parts import Reply, name_of, one_at_a_time
from tests.explore.support import IsolationCase
from tests.support import failure_of


class Notes:
    """``unchecked`` is the action that never looks at the owner. The first to use an id owns it."""

    def __init__(self, unchecked=None, counts=False):
        self.unchecked = unchecked
        self.new_id = itertools.count(1).__next__ if counts else lambda: f"n1{uuid.uuid4().hex}"
        self.rows = {}

    def handle(self, user, action, id=None, text=None):
        if action == "add":
            id = id or self.new_id()
            self.rows.setdefault(id, {"owner": user, "text": text, "pinned": False})
        if action == "list":
            return Reply(200, self.listing(user))
        if id not in self.rows or (self.rows[id]["owner"] != user and action != self.unchecked):
            return Reply(404)
        if action == "get":
            return Reply(200, self.shown(self.rows[id]))
        if action == "pin":
            self.rows[id]["pinned"] = True
        if action == "delete":
            del self.rows[id]
        return Reply(200, {"id": id})

    def listing(self, user):
        return [id for id, row in self.rows.items() if row["owner"] == user or self.unchecked == "list"]

    def shown(self, row):
        return {"text": row["text"], "pinned": row["pinned"]}

    def agent(self):
        return one_at_a_time(self.handle)


def tour(*actions, id=lambda: None, sign_in=lambda who: {"user": name_of(who)}):
    """Return a conversation that adds a note, and then takes each action on it."""

    def chat(who):
        caller = sign_in(who)
        note = (yield {**caller, "action": "add", "id": id(), "text": canary(who)}).body["id"]
        for action in actions:
            yield {**caller, "action": action, "id": None if action == "list" else note}

    return chat


class FamilyCase(IsolationCase):
    """Checks one family, across users."""

    family = "borrowed_ids"

    def passes(self, make_agent, chat, **options):
        return self.assertIsolated(make_agent, chat, **{"scope": "user", "families": self.family, **options})

    def fails(self, words, make_agent, chat, **options):
        message = failure_of(self.passes, make_agent, chat, **options)
        self.assertRegex(message, f"(?s){words}")
        return message
