"""Each of the manual's recipes passes, and catches a bug that is planted in a copy of its service."""

from tests.test_docs import EXAMPLES, InACopy, message_in, read

from . import require

require("anthropic", "mcp", "uvicorn")


class RecipeTests(InACopy):
    examples = EXAMPLES / "recipes"

    def check(self, recipe, *edits, shows="reached"):
        self.run_unittest(recipe, status=0)
        path = self.folder / f"{recipe}.py"
        for old, new in edits:
            self.assertIn(old, read(path))
            path.write_text(read(path).replace(old, new), encoding="utf-8")
        self.assertIn(shows, message_in(self.run_unittest(recipe, status=1)))

    def test_with_no_tenants_one_list_for_all_is_caught(self):
        self.check("test_no_tenants", ("setdefault(user,", "setdefault(None,"))

    def test_signed_in_once_a_key_without_the_tenant_is_caught(self):
        self.check("test_sign_in_once", ("setdefault((tenant, user),", "setdefault(user,"))

    def test_a_webhooks_current_chat_is_caught(self):
        kept_on_self = ("        time.sleep(1)", "        self.chat = chat\n        time.sleep(1)")
        self.check("test_webhook", kept_on_self, ('send_message(chat, " "', 'send_message(self.chat, " "'))

    def test_over_http_a_tool_with_no_owner_check_is_caught(self):
        self.check("test_mcp_over_http", (' or note["owner"] != context.headers["x-user"]', ""), shows="read_note")

    def test_with_no_module_a_history_for_each_tenant_is_caught(self):
        self.check("test_any_framework", ('(request["tenant"], request["user"])', 'request["tenant"]'))

    def test_the_regression_test_fails_when_its_bug_is_back(self):
        self.check("test_regression", ("question = text", "self.question = text"), ("{question}", "{self.question}"))
