"""The manual's example service: its tests pass, and unchanged they catch each bug that is planted in a copy."""

import re
import textwrap

from ..integrations import require
from ..test_docs import EXAMPLES, InACopy, message_in, read

require("fastapi", "flask", "httpx", "python_multipart")

SERVICE = EXAMPLES / "service"
ISOLATION = "test_assistant.AssistantTests.test_users_never_see_each_other"
RECOVERY = "test_assistant.AssistantTests.test_it_recovers_from_any_fault"


class ExampleServiceTests(InACopy):
    examples = SERVICE

    def edit(self, name, edits):
        source = read(self.folder / name)
        for old, new in edits.items():
            self.assertIn(old, source)
            source = source.replace(old, new)
        (self.folder / name).write_text(source, encoding="utf-8")

    def failure_with(self, edits, test=ISOLATION, file="assistant.py"):
        self.edit(file, edits)
        return message_in(self.run_unittest(test, status=1))

    def test_the_correct_service_passes(self):
        self.assertIn("Ran 4 tests", self.run_unittest("discover", status=0))

    def test_a_cache_key_without_the_tenant_is_caught(self):
        message = self.failure_with(
            {
                "(tenant, user) not in": "user not in",
                "topics[tenant, user]": "topics[user]",
                "pop((tenant, user)": "pop(user",
            }
        )
        self.assertRegex(message, r"(?s)reached.*differ in tenant only.*args\.body\.system")

    def test_a_current_user_on_the_app_is_caught(self):
        message = self.failure_with(
            {
                "    if question.thread is None:": "    shop.caller = caller\n    if question.thread is None:",
                "answer(*caller,": "answer(*shop.caller,",
            },
            file="routes.py",
        )
        self.assertRegex(message, "(?s)reached.*scenario +interleaved")

    def test_an_unchecked_thread_owner_is_caught(self):
        message = self.failure_with({' or (thread["tenant"], thread["user"]) != caller': ""}, file="routes.py")
        self.assertRegex(message, "(?s)reached.*scenario +borrowed_ids")

    def test_a_leaking_background_worker_is_caught(self):
        message = self.failure_with(
            {
                "        while True:": "        messages = []\n        while True:",
                "untitled.get()": 'untitled.get()\n            messages.append({"role": "user", "content": text})',
                'title.", [{"role": "user", "content": text}])': 'title.", messages)',
            }
        )
        self.assertRegex(message, "(?s)reached.*Write a title")

    def test_a_repeated_refund_is_caught(self):
        message = self.failure_with({'"idempotency-key": key': '"idempotency-key": uuid.uuid4().hex'}, RECOVERY)
        self.assertRegex(message, "(?s)bank took effect 2 times.*replay=")

    def test_a_cached_error_is_caught(self):
        message = self.failure_with(
            {
                "        self.topics = {}": "        self.refunds = {}\n        self.topics = {}",
                'outcome = await self.refund(tenant, block["input"]["order"])': (
                    "if user not in self.refunds:\n"
                    '                    self.refunds[user] = await self.refund(tenant, block["input"]["order"])\n'
                    "                outcome = self.refunds[user]"
                ),
            },
            RECOVERY,
        )
        self.assertRegex(message, "(?s)lacks 'Refunded', and bank isn't tried again.*replay=")

    def test_a_slot_that_is_never_released_is_caught(self):
        message = self.failure_with(
            {
                "        self.topics = {}": "        self.slots = asyncio.Semaphore(4)\n        self.topics = {}",
                'reply = await self.http.post("/v1/messages", json=request)': (
                    "await self.slots.acquire()\n"
                    '        reply = await self.http.post("/v1/messages", json=request)\n'
                    "        self.slots.release()"
                ),
            },
            RECOVERY,
        )
        self.assertRegex(message, "(?s)hung.*Release each lock and slot.*replay=")

    def test_a_reply_that_claims_a_failed_refund_is_caught(self):
        message = self.failure_with(
            {'"Refunded." if reply.is_success else "The bank refused."': '"Refunded."'}, RECOVERY
        )
        self.assertRegex(message, "(?s)as if all was well, but bank never took effect.*replay=")

    def test_the_failing_example_prints_the_message_shown(self):
        self.check_failing_examples()

    def test_checking_the_owner_makes_the_failing_example_pass(self):
        check = 'if thread["tenant"] != tenant:\n        return {}, 404\n    thread["messages"].append'
        self.edit("threads.py", {'thread["messages"].append': check})
        self.run_unittest("failing_thread", status=0)

    def test_the_readmes_first_command_finds_the_drafts_bug(self):
        self.assertIn("Ran 1 test", self.run_unittest("discover", "-p", "show_a_bug.py", status=0))

    def test_the_tutorials_fix_makes_the_draft_pass(self):
        fix = re.search(r"(?m)^   query = .*\n.*\n", read(EXAMPLES.parent / "tutorial.rst"))[0]
        bug = re.search(r"(?m)^    file = .*\n", read(SERVICE / "draft.py"))[0]
        self.edit("draft.py", {bug: textwrap.indent(fix, " ")})
        self.run_unittest("failing_routes", status=0)

    def test_the_services_never_import_the_kit(self):
        for name in "app.py", "assistant.py", "bank.py", "draft.py", "routes.py", "scripted_model.py", "threads.py":
            self.assertNotIn("harbortest", read(SERVICE / name))
