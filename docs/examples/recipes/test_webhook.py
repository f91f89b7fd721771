import time
from concurrent.futures import ThreadPoolExecutor

from harbortest import HarborTestCase, canary


def send_message(chat, text):
    """Stands for the messenger's API."""


class Bot:
    def __init__(self, pool):
        self.pool = pool
        self.histories = {}

    def webhook(self, update):
        self.pool.submit(self.answer, update["chat"], update["text"])
        return "ok"

    def answer(self, chat, text):
        history = self.histories.setdefault(chat, [])
        history.append(text)
        time.sleep(1)  # Stands for the model.
        send_message(chat, " ".join(history))


class Tests(HarborTestCase):
    def test_chats_never_see_each_other(self):
        def make_agent():
            with ThreadPoolExecutor(4) as pool:
                yield Bot(pool).webhook

        def chat(who):
            chat_id = (who.tenant_id, who.user_id, who.session_id)
            yield {"chat": chat_id, "text": canary(who)}
            yield {"chat": chat_id, "text": "What did I say?"}

        self.watch(send_message)
        self.assertIsolated(make_agent, chat)
