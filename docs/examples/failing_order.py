from harbortest import HarborTestCase, call_tool, called


class OrderTests(HarborTestCase):
    def test_charges_the_full_price(self):
        self.catalog.register(lambda cents, api_key: "paid", name="charge")
        result = self.runOnce(lambda price: call_tool("charge", price, api_key="open-sesame"), 25)
        self.assertSequence(result, ["run.started", called("charge", cents=2500)])
