from harbortest import HarborTestCase, Harness, PatternRedactor, emit, match


class RedactionTests(HarborTestCase):
    def makeHarness(self):
        return Harness(redactor=PatternRedactor(extra_keys=["pin"]))

    def test_a_pin_is_matched_but_never_shown(self):
        result = self.runOnce(lambda _: emit("card.checked", pin="4711"))
        [event] = result.log.select(match("card.checked", pin="4711"))
        self.assertEqual(event.payload, {"pin": "***"})
