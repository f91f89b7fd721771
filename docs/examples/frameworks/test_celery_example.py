import requests
from celery import Celery
from tenacity import retry, retry_if_exception_type, stop_after_attempt, wait_fixed

from harbortest import HarborTestCase

app = Celery(broker="memory://", set_as_current=False)
app.conf.task_always_eager = True


@app.task(autoretry_for=[ConnectionError], max_retries=3)
def send_receipt(order_id):
    return f"sent {order_id}"


@retry(retry=retry_if_exception_type(requests.ConnectionError), wait=wait_fixed(10), stop=stop_after_attempt(3))
def get_price(item):
    return 5


class RetryTests(HarborTestCase):
    def test_the_task_retries(self):
        self.watch(send_receipt)
        self.simulateFailure("send_receipt", "transient", 2)
        result = self.runOnce(lambda order_id: send_receipt.delay(order_id).get(), 17)
        self.assertSequence(result, ["tool.failed", "tool.failed", "tool.completed"])

    def test_tenacity_retries_the_error_of_requests(self):
        self.watch(get_price, errors={"transient": requests.ConnectionError})
        self.simulateFailure("get_price", "transient", 2)
        self.assertEqual(self.runOnce(get_price, "tea", virtual_time=True).output, 5)
