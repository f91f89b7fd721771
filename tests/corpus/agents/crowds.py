"""Agents that leak only in long conversations or among many callers."""

import collections
import itertools
import threading

from harbortest import call_tool
from tests.corpus.parts import found_by, me


@found_by("in_turn")
def overflow_of_long_chats_archived_together(fixed):
    windows, archives = collections.defaultdict(list), collections.defaultdict(list)

    def agent(text):
        window, recalled = windows[me()], []
        window.append(text)
        if len(window) > 8:
            archives[fixed and me()].append(window.pop(0))
            recalled = archives[fixed and me()]
        return call_tool("model", " ".join(recalled + window))

    return agent


@found_by("in_turn")
def evicted_session_recycled_without_a_reset(fixed):
    sessions, lock = {}, threading.Lock()

    def agent(text):
        with lock:
            if me() not in sessions:
                recycled = sessions.pop(next(iter(sessions))) if len(sessions) >= 8 else []
                sessions[me()] = [] if fixed else recycled
            history = sessions[me()]
        history.append(text)
        return call_tool("model", " ".join(history))

    return agent


@found_by("in_turn")
def evicted_caller_still_points_at_a_reused_slot(fixed):
    slots, index, turn = [None] * 8, {}, itertools.count()

    def agent(text):
        if me() not in index:
            index[me()] = next(turn) % len(slots)
            slots[index[me()]] = me(), text
        owner, first_words = slots[index[me()]]
        return call_tool("model", text if fixed and owner != me() else first_words)

    return agent


@found_by("in_turn")
def evicted_session_spilled_under_the_newcomers_name(fixed):
    sessions, lock = {}, threading.Lock()

    def agent(text):
        with lock:
            sessions[me()] = text
            if len(sessions) > 4:
                oldest = next(iter(sessions))
                call_tool("request", key=(oldest if fixed else me()).session_id, value=sessions.pop(oldest))
        return call_tool("model", text)

    return agent
