from harbortest import HarborTestCase


def think():
    """Stands for the model."""


class Desk:
    def answer(self, text):
        question = text  # This was once kept on self, where the next caller overwrote it.
        think()
        return f"You asked: {question}"


class Tests(HarborTestCase):
    def test_a_question_is_not_overwritten_while_the_model_thinks(self):
        self.watch(think)
        self.assertIsolated(lambda: Desk().answer, replay="interleaved/session/A@before:think#1/B")
