"""The store behind each example's tools. A model chooses the id of a note, so each use of one checks its owner."""

import uuid

notes = {}


def add(user, text):
    note_id = uuid.uuid4().hex
    notes[note_id] = {"id": note_id, "owner": user, "text": text}
    return {"id": note_id}


def search(user, query):
    return [note for note in notes.values() if note["owner"] == user and query in note["text"]]


def find(user, note_id):
    if note_id not in notes or notes[note_id]["owner"] != user:
        raise LookupError("No such note.")
    return notes[note_id]


def delete(user, note_id):
    del notes[find(user, note_id)["id"]]
    return "Deleted."
