import tempfile

from sqlalchemy import Column, MetaData, Table, Text, create_engine, select

from harbortest import HarborTestCase, current_run

tables = MetaData()
notes = Table("notes", tables, Column("tenant", Text), Column("text", Text))


def remember(engine, text):
    tenant = current_run().identity.tenant_id
    with engine.begin() as connection:
        connection.execute(notes.insert().values(tenant=tenant, text=text))
        return connection.scalars(select(notes.c.text).where(notes.c.tenant == tenant)).all()


class MemoryTests(HarborTestCase):
    def test_tenants_never_see_each_other(self):
        def make_agent():  # Each scenario gets a new database, and each caller a connection.
            with tempfile.TemporaryDirectory() as folder:
                engine = create_engine(f"sqlite:///{folder}/test.db")
                tables.create_all(engine)
                yield lambda text: remember(engine, text)
                engine.dispose()

        self.assertIsolated(make_agent, scope="tenant")
