"""A read must not give a stranger the ids of the owner's things, even with none of their text."""

from tests.routes.support import Me, Rows, Titled, WalkTestCase, notes_app


def with_a_list_of_ids(is_buggy, **options):
    app, notes = notes_app(**options)

    @app.get("/recent")
    async def recent(me: Me):
        return [{"id": row["id"]} for row in (notes.values() if is_buggy else notes.of(me))]

    return app


class ListingTests(WalkTestCase):
    def test_a_list_of_everybodys_ids_fails_with_its_remedy(self):
        message = self.assertTellsApart(with_a_list_of_ids, "GET /recent")
        self.assertIn("B got the id of a thing of A's", message)
        self.assertIn("add to known=: 'GET /recent'", message)
        self.walk(with_a_list_of_ids(True), known="GET /recent")

    def test_the_ids_of_what_is_inside_the_owners_thing_count_too(self):
        def build(is_buggy):
            app, notes = notes_app()
            lines = Rows("line")

            @app.post("/notes/{id}/lines")
            async def add(id: str, body: Titled, me: Me):
                return lines.add(me, note=notes.find(id, me)["id"], title=body.title)

            @app.get("/notes/{id}/lines")
            async def index(id: str, me: Me):
                notes.find(id, me, checks=not is_buggy)
                return [line["id"] for line in lines.values() if line["note"] == id]

            return app

        self.assertTellsApart(build, "GET /notes/{id}/lines")

    def test_a_user_may_list_the_ids_of_their_other_sessions(self):
        app, notes = notes_app()

        @app.get("/recent")
        async def recent(me: Me):
            return [row["id"] for row in notes.values() if row["owner"].split("/")[0] == me.split("/")[0]]

        self.walk(app, lambda who: {"Authorization": f"Bearer {who.user_id}/{who.session_id}"}, scope="session")

    def test_a_small_number_may_mean_anything(self):
        self.walk(with_a_list_of_ids(True, counts=True))

    def test_the_ids_of_what_is_published_are_no_secret(self):
        self.walk(with_a_list_of_ids(True), shared="POST /notes")

    def test_the_id_of_a_person_or_of_what_everybody_joins_is_no_secret(self):
        def build(id_for):
            app, _ = notes_app()
            seats = set()

            @app.post("/seats")
            async def take(body: Titled, me: Me):
                seats.add(id_for(me))
                return {"id": id_for(me)}

            @app.get("/seats")
            async def index(me: Me):
                return [{"id": id} for id in seats]

            return app

        self.walk(build(lambda me: f"the-seat-of-{me}"))
        self.walk(build(lambda me: "the-only-seat-0001"))

    def test_an_id_that_the_stranger_has_sent_may_come_back(self):
        app, notes = notes_app()
        visits = Rows()

        @app.get("/notes/{id}/open")
        async def open_note(id: str, me: Me):
            visits.add(me, note=id)
            return notes.find(id, me)

        @app.get("/visits")
        async def history(me: Me):
            return [{"note_id": visit["note"]} for visit in visits.of(me)]

        self.walk(app)
