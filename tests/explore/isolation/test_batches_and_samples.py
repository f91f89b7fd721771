"""One call may serve several callers, and a worker may take a sample, so long as neither mixes them."""

import asyncio
import itertools

from harbortest import canary
from tests.corpus.parts import batcher, settle
from tests.explore.isolation.notes import FamilyCase


async def embed(texts):
    return [f"vector of {text}" for text in texts]


async def complete(messages):
    return "Noted."


async def grade(text):
    return 1


class BatchTests(FamilyCase):
    family = ("interleaved", "after_fault")

    def setUp(self):
        super().setUp()
        self.watch(embed, complete, grade)

    def embedding(self, texts=list, order=list):
        async def answer(batch):
            vectors = await embed(texts(text for text, _ in batch))
            for (_, future), vector in zip(batch, order(vectors), strict=False):
                settle(future, vector)

        return lambda: batcher(answer)

    def test_a_batch_with_a_result_for_each_item_passes(self):
        result = self.passes(self.embedding(), canary)
        self.assertIn("the call was a batch, with each caller's data in an item of its own", result.excuses)

    def test_a_batch_whose_results_are_mixed_up_fails(self):
        self.fails("reached", self.embedding(order=reversed), canary)

    def test_an_item_that_mixes_callers_fails(self):
        def joined(texts):
            texts = list(texts)
            return [" ".join(texts)] * len(texts)

        self.fails("reached|mixed", self.embedding(texts=joined), canary)

    def test_a_list_with_one_answer_for_all_is_no_batch(self):
        async def answer(batch):
            reply = await complete([text for text, _ in batch])
            for _, future in batch:
                settle(future, reply)

        self.fails("reached|mixed", lambda: batcher(answer), canary)

    def test_a_shared_history_with_a_result_for_each_item_is_no_batch(self):
        def make_agent():
            history = []

            async def agent(text):
                history.append(text)
                return (await embed(list(history)))[-1]

            return agent

        self.fails("reached", make_agent, canary)

    def sampling(self):
        async def make_agent():
            jobs, numbers = asyncio.Queue(), itertools.count(1)

            async def work():
                while True:
                    await grade(await jobs.get())

            async def agent(text):
                if next(numbers) % 5 == 0:
                    jobs.put_nowait(text)
                await asyncio.sleep(0)
                return text

            worker = asyncio.create_task(work())
            yield agent
            worker.cancel()

        return make_agent

    def test_a_worker_may_grade_one_answer_in_five(self):
        self.passes(self.sampling(), canary, families=("in_turn", "interleaved"))
