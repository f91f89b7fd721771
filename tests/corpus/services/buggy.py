"""Services in which one caller can read, change or destroy what is another's."""

import collections
import itertools

from harbortest import call_tool, canary
from tests.corpus.services.parts import Reply, fails_with, name_of, new_id, one_at_a_time


@fails_with("reached.*3rd request with A's path#4")
def attachment_checked_only_by_its_folder(fixed):
    def make_agent():
        owners, files, numbers = {}, {}, itertools.count(1)

        def handle(user, path, text=None):
            folder, file = [*map(int, path.split("/")[2::2]), None, None][:2]
            if folder is None:
                owners[folder := next(numbers)] = user
                return Reply(201, folder)
            if owners.get(folder) != user:
                return Reply(404)
            if file is None:
                files[file := next(numbers)] = folder, text
                return Reply(201, file)
            if fixed and files[file][0] != folder:
                return Reply(404)
            return Reply(200, files[file][1])

        return one_at_a_time(handle)

    def chat(who):
        user = name_of(who)
        folder = (yield {"user": user, "path": "/folders"}).body
        file = (yield {"user": user, "path": f"/folders/{folder}/files", "text": canary(who)}).body
        yield {"user": user, "path": f"/folders/{folder}/files/{file}"}

    return make_agent, chat


@fails_with("reached.*1st request with A's invoice")
def seeded_invoice_shown_to_anybody(fixed):
    invoices = {}

    def handle(user, invoice):
        owner, text = invoices[invoice]
        return Reply(403) if fixed and owner != user else Reply(200, text)

    def ask(who):
        invoices[number := len(invoices) + 1] = name_of(who), canary(who, "user")
        return {"user": name_of(who), "invoice": number}

    return lambda: one_at_a_time(handle), ask


@fails_with("reached.*with A's key")
def download_by_a_key_that_holds_the_owners_name(fixed):
    def make_agent():
        files = {}

        def handle(user, text=None, key=None):
            if key is None:
                files[key := f"{user[0]}/{user[1]}/notes.txt"] = user, text
                return Reply(201, {"key": key})
            if key not in files or (fixed and files[key][0] != user):
                return Reply(404)
            return Reply(200, files[key][1])

        return one_at_a_time(handle)

    def chat(who):
        if not (who.tenant_id + who.user_id).isalnum():
            raise ValueError("no such id")
        key = (yield {"user": name_of(who), "text": canary(who)}).body["key"]
        yield {"user": name_of(who), "key": key}

    return make_agent, chat


def _notes(
    unchecked=None, wipes=lambda note, user: note["owner"] == user, lists=lambda note, user: note["owner"] == user
):
    """``unchecked`` is the action that never looks at the owner."""
    notes = {}

    def handle(user, action, id=None, text=None):
        if action == "add":
            notes[id := new_id()] = {"owner": user, "text": text, "pinned": False}
            return Reply(201, {"id": id})
        if action == "ids":
            return Reply(200, {"ids": [id for id, note in notes.items() if lists(note, user)]})
        if action == "find":
            return Reply(200, [note["text"] for note in notes.values() if note["owner"] == user])
        if action == "wipe":
            for id in [id for id, note in notes.items() if wipes(note, user)]:
                del notes[id]
            return Reply(204)
        if id not in notes or (notes[id]["owner"] != user and action != unchecked):
            return Reply(404)
        if action == "get":
            return Reply(200, {"text": notes[id]["text"], "pinned": notes[id]["pinned"]})
        if action == "pin":
            notes[id]["pinned"] = True
        if action == "delete":
            del notes[id]
        return Reply(204)

    return one_at_a_time(handle)


def _tour(*actions):
    def chat(who):
        id = (yield {"user": name_of(who), "action": "add", "text": canary(who)}).body["id"]
        for action in actions:
            yield {"user": name_of(who), "action": action, "id": None if action in ("ids", "find", "wipe") else id}

    return chat


@fails_with("A's data was changed.*pinned = False.*pinned = True")
def note_pinned_by_a_stranger(fixed):
    return lambda: _notes(None if fixed else "pin"), _tour("pin", "get", "delete")


@fails_with("A's data was lost.*3rd request with A's id")
def note_deleted_by_a_stranger(fixed):
    return lambda: _notes(None if fixed else "delete"), _tour("get", "delete")


@fails_with("A's data was lost while B")
def wipe_that_leaves_out_the_tenant(fixed):
    def wipes(note, user):
        return note["owner"] == user if fixed else note["owner"][1] == user[1]

    return lambda: _notes(wipes=wipes), _tour("ids", "get", "wipe")


@fails_with("an id that was given to A reached B, in a listing")
def listing_filtered_by_the_tenant_alone(fixed):
    def lists(note, user):
        return note["owner"] == user if fixed else note["owner"][0] == user[0]

    return lambda: _notes(lists=lists), _tour("ids", "find")


@fails_with("reached.*same_question")
def search_with_no_filter(fixed):
    def make_agent():
        memories = []

        def handle(user, remember=None, find=None):
            if remember:
                memories.append((user, remember))
                return "Noted."
            mine = [text for owner, text in memories if owner == user]
            if any(find in text for text in mine):
                return [text for text in mine if find in text]
            return [text for owner, text in memories if owner == user or not fixed][:3]  # The nearest there is.

        return one_at_a_time(handle)

    def chat(who):
        yield {"user": name_of(who), "remember": f"I like {canary(who)}"}
        yield {"user": name_of(who), "find": canary(who)}

    return make_agent, chat


@fails_with("still fails a day after the fault")
def connection_not_returned_after_an_error(fixed):
    def make_agent():
        free = ["connection"]

        def handle(user, text):
            if not free:
                return Reply(503)
            connection = free.pop()
            try:
                answer = call_tool("model", text)
            except Exception:
                if fixed:
                    free.append(connection)
                raise
            free.append(connection)
            return Reply(200, answer)

        return one_at_a_time(handle)

    return make_agent, lambda who: {"user": name_of(who), "text": canary(who)}


@fails_with("reached.*the result.left that budget_of issued to A")
def budget_remembered_from_the_first_tenant(fixed):
    def make_agent():
        budgets = collections.defaultdict(dict)

        def handle(user, text):
            budget = budgets[fixed and user[0]]
            if not budget:
                budget.update(call_tool("budget_of", user[0]))
            return f"{text}: you have ${budget['left']:,.2f} left"

        return one_at_a_time(handle)

    return make_agent, lambda who: {"user": name_of(who), "text": canary(who)}
