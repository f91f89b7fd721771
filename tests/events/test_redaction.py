import enum
import json
import pathlib
import pickle
import re
import subprocess
import unittest
from urllib.parse import quote, urlparse

from hypothesis import given, settings
from hypothesis import strategies as st

from harbortest import (
    EventBus,
    PatternRedactor,
    ToolCatalog,
    assert_no_leaks,
    assert_sequence,
    call_tool,
    canary,
    find_leaks,
    match,
    run_once,
)
from tests.support import ANN, BOB, failure_of

SECRET = "zq81Xk"
KEYS = ["api_key", "accessToken", "X-Api-Key", "openai_api_key", "PASSWORD", "Set-Cookie", "private_key"]


def shown(value):
    return PatternRedactor()({"value": value})["value"]


class RedactionTests(unittest.TestCase):
    def test_credential_keys_are_masked_in_any_spelling(self):
        for key in KEYS:
            self.assertEqual(shown({key: SECRET, "max_tokens": 5}), {key: "***", "max_tokens": 5})
            self.assertEqual(shown([(key.encode(), SECRET)]), [(key.encode(), "***")])

    def streams_of(self, token):
        return [
            [{"event": "delta", "data": {"token": token}}],
            [{"type": "delta", "token": token}, {"type": "delta", "token": token}],
            f"event: delta\ndata: {json.dumps({'index': 1, 'token': token})}\n\n",
        ]

    def test_a_models_words_are_shown_in_a_streamed_field_named_token(self):
        for words in " Hello", "isn't here, order 17.", "", "\n", "d\u00e9j\u00e0 vu", f"At {canary(ANN)}.":
            for stream in self.streams_of(words):
                self.assertEqual(shown(stream), stream)

    def test_a_credential_is_masked_in_a_streamed_field_named_token(self):
        for secret in SECRET, "qWeRtYuIoP", "correct-horse-battery", "abcdefghijklmnopqrstuvwxyz":
            for stream in self.streams_of(secret):
                self.assertNotIn(secret, repr(shown(stream)))

    def test_a_word_is_masked_outside_a_stream_or_on_request(self):
        reply = {"token": "swordfish"}
        for value in reply, [reply], {"data": reply}, json.dumps({"data": reply}), [reply | {"user": "ann"}] * 2:
            self.assertNotIn("swordfish", repr(shown(value)))
        for stream in self.streams_of("swordfish"):
            self.assertNotIn("swordfish", repr(PatternRedactor(extra_keys=["token"])({"value": stream})))

    def test_credentials_in_text_are_masked(self):
        for text in [
            f"401 for Bearer {SECRET}",
            repr(f"sent\nBearer {SECRET}"),
            f"Basic {SECRET}==",
            f"postgres://ann:{SECRET}@db/shop",
            f"Authorization: Token {SECRET}",
            f"password:   {SECRET}",
            f'token == "{SECRET}"',
            f"[('X-Api-Key', '{SECRET}')]",
            f'{{"credentials": {{"a": ["}}", "{SECRET}"]}}}}',
            f'{{"api_keys": ["{SECRET}',
            f"-----BEGIN RSA PRIVATE KEY-----\n{SECRET}",
            f"data:image/png;base64,{SECRET * 9}",
        ]:
            with self.subTest(text):
                self.assertNotIn(SECRET, repr(shown([text, text.encode(), ValueError(text), {text: 1}])))

    def test_everyday_forms_of_a_key_are_masked(self):
        key = "Qw7rTy1uIo9pAs3dFg5hJk2lZx8c"
        prefixes = ["sk-", "sk-ant-api03-", "sk_live_", "ghp_", "github_pat_", "xoxb-12-", "hf_", "AIza", "ya29."]
        for value in [
            *(f"failed with {prefix}{key}." for prefix in prefixes),
            "AKIA" + "Q7" * 8,
            f"eyJhbGciOiJub25lIn0.e30.{key}",
            *(f"https://h.test/a?b=1&{name}={key}" for name in ("key", "sig", "X-Goog-Signature", "code", "api-key")),
            f"https://{key}@h.test/1",
            f"redis://:{key}@h.test",
            f"ann:{key}@tcp(db:3306)/shop",
            f"Server=db;Uid=ann;Pwd={key};",
            f"AccountName=shop;AccountKey={key}==",
            f"https://hooks.slack.com/services/T1/B2/{key}",
            f"export DB_PASS={key}",
            f"env['SMTP_PW'] = '{key}'",
            f"curl -u ann:{key} h.test",
            f"psql --password {key}",
            ["psql", "--password", key],
            f"<password>{key}</password>",
            {"dbPass": key},
            {"partner_key": key},
            {"name": "X-Api-Key", "value": key},
            json.dumps([{"name": "Authorization", "value": key}]),
            json.dumps([["Cookie", key]]),
            json.dumps([["Cookie", key]], indent=2),
            json.dumps({"name": "Authorization", "value": key}, indent=2),
            json.dumps({"value": key, "name": "Authorization"}),
            {"ParameterKey": "DbPassword", "ParameterValue": key},
            f'<input name="password" value="{key}">',
            *({name: key} for name in ("DBPASS", "GITHUB_TOKEN_PROD", "token_value", "auth_code", "Authentication")),
            {"tokens": {"access": key}},
            {"tokens": [key]},
            f"TOKEN_2={key}",
            f"password: |\n  {key}",
            f"Authorization: SSWS {key}",
            f"Incorrect API key provided: {key}.",
            f"https://h.test/?user%5Bpassword%5D={key}",
            "https://h.test/?next=" + quote(f"https://i.test/?token={key}", safe=""),
            urlparse(f"https://ann:{key}@h.test/?key={key}"),
            f"mysql -u root -p{key}",
            f"docker login -u ann -p {key}",
            ["curl", "-u", f"ann:{key}"],
            subprocess.CalledProcessError(1, ["deploy", "--token", key]),
        ]:
            with self.subTest(value):
                self.assertNotRegex(repr(shown(value)), f"{key[:8]}|Q7Q7")

    def test_what_only_resembles_a_credential_is_left_alone(self):
        for value in [
            {"bypass": "yes", "cache_key": "order:17", "name": "colour", "value": "red", "key": canary(ANN)},
            {"tokens": ["Hello", " there"], "token_type": "access", "first_pass_result": "fine"},
            "https://h.test/a?code=NO&key=title&next=%3Fa%3D1",
            "the key is internationalization, says mysql -p",
            "credentials:\n  user: ann",
            "task-runner-with-a-long-name-2 uses sk-learn-for-every-model",
        ]:
            self.assertEqual(shown(value), value)

    def test_the_result_of_a_tool_that_is_named_for_a_credential_is_masked(self):
        def call(tool, result):
            return PatternRedactor()({"tool": tool, "args": {"tenant": "acme"}, "result": result})

        for tool in ("get_access_token", "fetchSecret", "login"):
            self.assertEqual(call(tool, [SECRET]), {"tool": tool, "args": {"tenant": "acme"}, "result": "***"})
        self.assertEqual([call("check_password", True)["result"], call("tokenize", "a")["result"]], [True, "a"])

    def test_a_token_that_a_tool_returned_is_masked_wherever_it_goes_next(self):
        token, order = "Lk4Jh8Gf2Ds6Ap0Oi9Uy", "Or4Dh8Gf2Ds6Ap0Oi9Uy"
        catalog = ToolCatalog()
        catalog.register(lambda: {"token": token, "id": order}, name="refresh_token")
        self.assertEqual(shown(token), token)
        log = run_once(lambda _: f"Sent {call_tool('refresh_token')['token']}. {order}", catalog=catalog).log
        self.assertEqual((log[-1].payload["output"], shown(token)), (f"Sent *** {order}", "***"))

    def test_so_is_one_that_lies_deeper_or_comes_from_a_tool_with_a_longer_name(self):
        for number, wrap in enumerate([str, str.encode, lambda token: {"data": {"token": token}}]):
            token, catalog = f"Mn4Jh8Gf2Ds6Ap0Oi9U{number}", ToolCatalog()
            catalog.register(lambda wrap=wrap, token=token: wrap(token), name="get_token_for_user")
            log = run_once(lambda _, token=token: (call_tool("get_token_for_user"), token), catalog=catalog).log
            self.assertNotIn(token, log.to_html())

    def test_a_pickled_redactor_has_nothing_that_it_has_seen(self):
        redactor = PatternRedactor(extra_keys="pin")
        redactor({"note": SECRET})
        self.assertNotIn(SECRET.encode(), pickle.dumps(redactor))

    @settings(derandomize=True, database=None, deadline=None, max_examples=60)
    @given(
        st.sampled_from(KEYS),
        st.text("ab ,:{[]}", max_size=6),
        st.lists(st.sampled_from([json.dumps, repr]), max_size=2),
    )
    def test_a_printed_mapping_loses_only_its_credential(self, key, start, printers):
        value = {key: start + SECRET, "city": "Oslo"}
        for printer in printers:
            value = printer(value)
        self.assertNotIn(SECRET, str(shown(value)))
        self.assertIn("Oslo", str(shown(value)))

    def test_a_long_list_of_messages_is_masked_as_each_would_be_alone(self):
        plain = {"role": "user", "content": "note: hello"}
        for redactor, odd in [
            (PatternRedactor(), {"role": "user", "content": f"Bearer {SECRET}"}),
            (PatternRedactor(), {"role": 1, "content": f"password={SECRET}".encode()}),
            (PatternRedactor(), {"role": "user", "api_key": SECRET}),
            (PatternRedactor(), {"role": "user", "content": [f"token: {SECRET}"]}),
            (PatternRedactor(extra_keys="pin"), {"role": "user", "content": f"pin={SECRET}"}),
            (PatternRedactor(extra_patterns=f"^{SECRET}$"), {"role": "user", "content": SECRET}),
        ]:
            with self.subTest(odd):
                alone = [redactor(row) for row in [plain] * 9 + [odd]]
                self.assertNotIn(SECRET, repr(alone))
                self.assertEqual(redactor({"prompt": [plain] * 9 + [odd]}), {"prompt": alone})

    def test_a_reader_cannot_change_the_log_through_a_list_of_messages(self):
        event = EventBus().publish("a", {"prompt": [{"role": "user"} for _ in range(9)]})
        for _ in range(2):
            event.payload["prompt"][0].clear()
        self.assertEqual(event.payload, {"prompt": [{"role": "user"}] * 9})

    def test_paths_and_enums_are_masked_only_if_they_hold_a_secret(self):
        Header = enum.Enum("Header", {"LIVE": f"Bearer {SECRET}", "NONE": 0})
        path = pathlib.PurePosixPath("/a")
        values = [Header.LIVE, Header.NONE, path / f"x?token={SECRET}", path]
        self.assertEqual(shown(values), ["Bearer ***", Header.NONE, "/a/x?token=***", path])

    def test_keys_that_masking_makes_alike_stay_apart(self):
        self.assertEqual(shown({"Bearer a1": 1, "Bearer b2": 2}), {"Bearer ***": 1, "Bearer ***#1": 2})

    def test_an_empty_extra_key_is_refused(self):
        self.assertRaisesRegex(ValueError, "mask every value", PatternRedactor, extra_keys=["-"])

    def test_the_note_on_an_agents_error_is_redacted(self):
        def agent(_):
            raise ValueError(f"401 for Bearer {SECRET}")

        with self.assertRaises(ValueError) as caught:
            run_once(agent)
        note = "".join(caught.exception.__notes__)
        self.assertIn("run.failed ValueError: 401 for Bearer ***", note)
        self.assertNotIn(SECRET, note)

    def test_prose_is_left_alone(self):
        for text in [
            "the bearer of bad news",
            "The bearer must sign.",
            "Basic API usage",
            "basic plan",
            "max_tokens=5",
        ]:
            self.assertEqual(shown(text), text)

    def test_huge_strings_are_redacted_to_their_end(self):
        for unit in [
            "a",
            " ",
            "bearer ",
            "://a:",
            "data:",
            "token",
            "\\",
            "key=",
            "('a",
            ":",
            " :",
            "a ",
            "password=[]",
            "eyJ",
            "-eyJaaaaaaaa",
            "sk-",
            ".sk-",
            " --a",
            "<a",
            "a:b@",
            "?key=",
            "name='a', ",
            "value='a",
            "key ",
            "tokens=",
            "mysql -",
            "%3D",
        ]:
            with self.subTest(unit):
                self.assertNotIn(SECRET, shown(f"@ {unit * 30_000} and password={SECRET}"))

    def test_a_redactor_of_ones_own_gets_plain_data(self):
        value = {"error": ValueError("a"), "code": len}
        payload = EventBus(redactor=lambda payload: payload).publish("a", value).payload
        self.assertEqual([type(item) for item in payload.values()], [dict, str])

    def test_a_redactor_that_raises_withholds_the_payload(self):
        event = EventBus(redactor=lambda payload: payload["absent"]).publish("a", {"b": SECRET})
        self.assertEqual(event.payload, {"withheld": "the redactor failed with KeyError"})

    def test_no_message_or_pickle_shows_a_known_secret(self):
        leaked = canary(BOB)
        for redactor, payload in [
            (None, {"credentials": {SECRET: leaked}}),
            (None, {"credentials": {SECRET: [leaked]}, "tags": {leaked}}),
            (None, {"text": f"Bearer {SECRET} {leaked}"}),
            (PatternRedactor(extra_keys="pin"), {"cardPin": [SECRET + leaked]}),
            (PatternRedactor(extra_patterns=[re.compile(r"zq\w{80}")]), {"rows": {SECRET + "x" * 80: leaked}}),
            (lambda payload: dict.fromkeys(payload, "hidden"), {"rows": {SECRET: leaked}}),
        ]:
            with self.subTest(payload):
                log = [EventBus(redactor=redactor).publish("a", payload, identity=ANN)]
                texts = [
                    failure_of(assert_no_leaks, log),
                    failure_of(assert_sequence, log, [match("a", other=1, **payload)]),
                    find_leaks(log),
                    pickle.dumps(find_leaks(log)),
                ]
                self.assertNotIn(SECRET, repr(texts))
