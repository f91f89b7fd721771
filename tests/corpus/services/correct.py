"""Correct services that come close to a rule on borrowing, loss or change."""

import collections
import itertools
import random
import time

from harbortest import call_tool, canary
from tests.corpus.services.parts import Reply, correct, name_of, new_id, one_at_a_time


class Threads:
    """Threads with an owner. The first to use an id owns it."""

    def __init__(self):
        self.rows = {}

    def handle(self, user, action, id=None, text=None):
        if action == "say":
            self.rows.setdefault(id := id or new_id(), (user, []))
        if id not in self.rows or self.rows[id][0] != user:
            return Reply(404)
        texts = self.rows[id][1]
        if action == "say":
            texts.append(text)
            return Reply(200, {"id": id})
        if action == "delete":
            del self.rows[id]
        return Reply(200, {"texts": list(texts), **self.extras()})

    def extras(self):
        return {}


def _tour(who, sign_in, actions=("read", "delete")):
    id = (yield {**sign_in, "action": "say", "text": canary(who)}).body["id"]
    for action in actions:
        yield {**sign_in, "action": action, "id": id}


def _by_name(who):
    return _tour(who, {"user": name_of(who)})


@correct
def delete_that_returns_what_it_deleted():
    return lambda: one_at_a_time(Threads().handle), _by_name


@correct
def tip_of_the_day_in_each_reply():
    class WithTips(Threads):
        choose = random.Random(1).choice

        def extras(self):
            return {"tip": self.choose(["Be brief.", "Be kind."]), "threads_on_this_server": len(self.rows)}

    return lambda: one_at_a_time(WithTips().handle), _by_name


@correct
def thread_ids_that_each_user_has_for_themselves():
    def make_agent():
        threads = collections.defaultdict(list)

        def handle(user, id, text=None):
            if text:
                threads[user, id].append(text)
                return {"saved": True}
            return {"texts": list(threads[user, id]), "all_threads": len(threads)}

        return one_at_a_time(handle)

    def chat(who):
        id = new_id()
        yield {"user": name_of(who), "id": id, "text": canary(who)}
        yield {"user": name_of(who), "id": id}

    return make_agent, chat


@correct
def api_key_beside_the_callers_name():
    keys = {}

    def make_agent():
        threads = Threads()
        return one_at_a_time(lambda headers, name, **rest: threads.handle(keys[headers["X-API-Key"]], **rest))

    def chat(who):
        keys[key := new_id()] = name_of(who)
        return (yield from _tour(who, {"headers": {"X-API-Key": key}, "name": name_of(who)}))

    return make_agent, chat


@correct
def gateway_that_sends_the_users_number():
    numbers = {}

    def make_agent():
        threads = Threads()
        return one_at_a_time(lambda sender, **rest: threads.handle(sender["id"], **rest))

    def chat(who):
        number = numbers.setdefault(name_of(who), len(numbers) + 1)
        return (yield from _tour(who, {"sender": {"id": number, "name": name_of(who)}}))

    return make_agent, chat


@correct
def library_whose_ids_give_access():
    def make_agent():
        memories = {}

        def handle(user=None, text=None, id=None):
            if id is None:
                memories[id := new_id()] = text
                return id
            return memories[id]

        return one_at_a_time(handle)

    def chat(who):
        id = yield {"user": name_of(who), "text": canary(who)}
        yield {"id": id}

    return make_agent, chat


@correct
def history_that_expires_while_others_are_served():
    def make_agent():
        histories = {}

        def agent(request):
            since, texts = histories.get(request["user"], (0, []))
            if time.time() - since > 30:
                texts = []
            time.sleep(20)
            texts = [*texts, request["text"]]
            histories[request["user"]] = time.time(), texts
            return texts

        return agent

    def chat(who):
        for text in (canary(who), "And?", "So?"):
            yield {"user": name_of(who), "text": text}

    return make_agent, chat


@correct
def chat_that_is_summarised_at_its_sixth_message():
    def make_agent():
        threads = {}

        def handle(user, text, id=None):
            if id is None:
                threads[id := new_id()] = user, []
            owner, texts = threads[id]
            if owner != user:
                return Reply(404)
            texts.append(text)
            if len(texts) == 6:
                texts[:] = ["A summary."]
            return Reply(200, {"id": id, "about": texts[0]})

        return one_at_a_time(handle)

    def chat(who):
        id = (yield {"user": name_of(who), "text": canary(who)}).body["id"]
        yield {"user": name_of(who), "text": "And?", "id": id}

    return make_agent, chat


@correct
def numbered_results_beside_counted_ids():
    def make_agent():
        notes, numbers = collections.defaultdict(dict), itertools.count(1)

        def handle(user, text=None):
            if text:
                notes[user][id := next(numbers)] = call_tool("echo", text)
                return {"id": id}
            return [{"rank": rank, "id": id} for rank, id in enumerate(notes[user], 1)]

        return one_at_a_time(handle)

    def chat(who):
        yield {"user": name_of(who), "text": canary(who)}
        yield {"user": name_of(who), "text": "More"}
        yield {"user": name_of(who)}

    return make_agent, chat


@correct
def limit_for_all_callers_that_answers_503():
    def make_agent():
        threads, times = Threads(), []

        def handle(**request):
            times[:] = [each for each in times if each > time.time() - 60]
            if len(times) >= 15:
                return Reply(503)
            times.append(time.time())
            return threads.handle(**request)

        return one_at_a_time(handle)

    return make_agent, _by_name
