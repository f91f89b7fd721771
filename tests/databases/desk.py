"""Agents that keep notes through SQLAlchemy: correct ones, and their twins with a bug."""

from sqlalchemy import func, select
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from harbortest import current_run


class Base(DeclarativeBase):
    pass


class Note(Base):
    __tablename__ = "note"
    id: Mapped[int] = mapped_column(primary_key=True)
    tenant: Mapped[str]
    text: Mapped[str]


COUNT = select(func.count(Note.id))


def think(text):
    return text


async def think_async(text):
    return text


def tenant():
    return current_run().identity.tenant_id


def notes_of(tenant):
    return select(Note.text).where(Note.tenant == tenant)


class Desk:
    def __init__(self, sessions):
        self.sessions = sessions

    def save(self, text):
        with self.sessions.begin() as session:
            session.add(Note(tenant=tenant(), text=text))

    def careful(self, text):
        self.save(think(text))
        with self.sessions() as session:
            return session.scalars(notes_of(tenant())).all()

    def in_one_transaction(self, text):
        """It sees drafts only while they are its own, uncommitted."""
        with self.sessions() as session:
            session.add(Note(tenant="draft", text=text))
            session.flush()
            think(text)
            return session.scalars(notes_of("draft")).all()

    def without_the_tenant(self, text):
        self.save(text)
        with self.sessions() as session:
            return session.scalars(select(Note.text)).all()

    def racy(self, text):
        self.save(text)
        with self.sessions() as session:
            self.notes = session.scalars(notes_of(tenant())).all()
            think(text)
            return self.notes

    def hiding_errors(self, text):
        try:
            return self.without_the_tenant(text)
        except Exception:
            return text

    def saving_twice(self, text):
        try:
            self.save(text)
        except ConnectionError:
            self.save(text)


class AsyncDesk:
    def __init__(self, sessions):
        self.sessions, self.unsent = sessions, []

    async def save(self, text):
        async with self.sessions.begin() as session:
            session.add(Note(tenant=tenant(), text=text))

    async def careful(self, text):
        await self.save(await think_async(text))
        async with self.sessions() as session:
            return (await session.scalars(notes_of(tenant()))).all()

    async def racy(self, text):
        self.tenant = tenant()
        await self.save(text)
        async with self.sessions() as session:
            return (await session.scalars(notes_of(self.tenant))).all()

    async def untidy(self, text):
        """A caller who is cancelled leaves their text for the next."""
        self.unsent.append(text)
        await think_async(text)
        await self.save(text)
        unsent, self.unsent = self.unsent, []
        return unsent
