from harbortest import HarborTestCase, canary


class Notebook:
    def __init__(self):
        self.notes = {}

    def add(self, user, text):
        notes = self.notes.setdefault(user, [])
        notes.append(text)
        return " ".join(notes)


class Tests(HarborTestCase):
    def test_users_never_see_each_other(self):
        def make_agent():
            notebook = Notebook()
            return lambda request: notebook.add(*request)

        self.assertIsolated(make_agent, lambda who: (who.user_id, canary(who, "user")), scope="user")
