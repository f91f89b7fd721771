"""Another caller's id may not be in a tool's arguments, however it is written."""

import asyncio
import urllib.parse

from tests.corpus.parts import me
from tests.explore.isolation.support import SharedStateCase, model, send


class ForeignIdTests(SharedStateCase):
    def test_an_error_notice_that_is_sent_to_anothers_chat_is_a_leak(self):
        def answer(state, text):
            chat = state.setdefault("chat", me().session_id)
            try:
                return model(text)
            except Exception:
                send(chat=chat, text="Sorry, that failed.")

        self.leaks(answer)

    def test_a_late_notice_that_is_sent_to_anothers_chat_is_a_leak(self):
        async def answer(state, text):

            async def follow_up():
                await asyncio.sleep(5)
                send(chat=state["chat"], text="Your job is done.")

            state["chat"], state[me()] = (me().session_id, asyncio.create_task(follow_up()))
            return text

        self.leaks(answer)

    def test_an_id_is_found_in_capitals(self):
        self.leaks(
            lambda state, text: send(
                sql=f"INSERT INTO {state.setdefault('s', me().tenant_id.upper())}.NOTES", text=text
            )
        )

    def test_an_id_is_found_in_a_quoted_url(self):
        self.leaks(
            lambda state, text: send(
                url=state.setdefault("u", urllib.parse.quote(f"/c/{me().session_id}", safe="")), text=text
            )
        )
