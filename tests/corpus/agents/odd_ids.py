"""Agents that take two callers for one when their ids look alike."""

import collections
import fnmatch
import json
import re

from harbortest import call_tool, canary
from tests.corpus.parts import account, found_by, ids, me


def history_keyed_by(key):
    histories = collections.defaultdict(list)

    def agent(text):
        history = histories[key()]
        history.append(text)
        return call_tool("model", " ".join(history))

    return agent


@found_by("lookalike_ids")
def ids_joined_without_escaping(fixed):
    notes = collections.defaultdict(list)

    def agent(text):
        ids = [me().session_id, me().user_id, me().tenant_id]
        notes[key := json.dumps(ids) if fixed else "_".join(ids)].append(text)
        return notes[key]

    return agent


@found_by("lookalike_ids")
def store_searched_by_prefix(fixed):
    store = {}

    def agent(text):
        store[me()] = canary(me(), "tenant")
        matches = str.__eq__ if fixed else str.startswith
        return [note for who, note in list(store.items()) if matches(who.tenant_id, me().tenant_id)]

    return agent


@found_by("lookalike_ids")
def ids_made_into_slugs(fixed):
    return history_keyed_by(ids if fixed else lambda: tuple(re.sub(r"\W", "_", each) for each in ids()))


@found_by("lookalike_ids")
def ids_cut_to_the_length_of_a_column(fixed):
    return history_keyed_by(ids if fixed else lambda: tuple(each[:36] for each in ids()))


@found_by("lookalike_ids")
def missing_id_filed_under_default(fixed):
    return history_keyed_by(ids if fixed else lambda: tuple(each or "default" for each in ids()))


@found_by("lookalike_ids")
def anonymous_callers_share_a_history(fixed):
    return history_keyed_by(ids if fixed else lambda: ids() if me().user_id else me().tenant_id)


@found_by("lookalike_ids")
def default_tenant_read_by_every_other(fixed):
    notes = {}

    def agent(text):
        notes[ids()] = text
        inherited = "" if fixed else notes.get(("default", *ids()[1:]), "")
        return call_tool("model", inherited + text)

    return agent


@found_by("lookalike_ids")
def keys_scanned_with_a_leading_wildcard(fixed):
    notes = {}

    def agent(text):
        key = "/".join(map(repr, ids())) if fixed else "/".join(ids())
        notes[key] = text
        return [note for each, note in list(notes.items()) if fnmatch.fnmatchcase(each, f"*{key}")]

    return agent


@found_by("lookalike_ids")
def token_cached_under_a_lowercased_name(fixed):
    tokens = {}

    def agent(text):
        key = repr(account()) if fixed else repr(account()).lower()
        if key not in tokens:
            tokens[key] = call_tool("sign_in", *account())["access_token"]
        return call_tool("request", text=text, token=tokens[key])

    return agent
