"""What the names of fields, paths and tools suggest. A name chooses what to try, and never what is wrong."""

import functools

from ..replies.facts import words_of_name


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Operations.
DESTROYING = _words(
    "delete remove reset clear cancel archive logout signout purge wipe revoke destroy forget erase drop trash abort"
)
READING = _words("get list find export download fetch read lookup show view describe recall retrieve browse count")
SEARCHING = _words("search query")
WRITING = _words(
    "add append approve assign attach book close copy create edit execute fork import insert invite make mark merge "
    "move new open pay pin post publish put refund remember rename reopen reply run save schedule send set share star "
    "start stop store submit tag toggle transfer update upload upsert write"
)
SIGNING_IN = _words("signup register login signin")
ADDING = _words(
    "add append ask chat clone comment copy create duplicate edit fork generate message new post remember rename reply "
    "run save send set store stream update upload upsert write"
)
"""A write with such a name can be sent again, where a refund or an approval may work only once."""
DISCARDED = _words("archived bin deleted permanent purge recover restore trash trashed unarchive undelete untrash")
"""An operation or a switch with such a name may be about things that their owner has deleted."""
PUBLISHING = _words("share sharing publish")
ADMITTING = _words("invite invitation grant")
MEMBERSHIP = _words("member membership collaborator guest participant permission transfer acl")

# Fields.
ID_ENDINGS = _words("id uuid uid guid pk")
KEY_ENDINGS = _words("name key slug filename handle token code ref number path")
PEOPLE = _words("user owner author creator me username")
CUSTOMERS = _words("customer client account member employee patient student")
"""Such an id may be the caller's own, if no reply gives one."""
OWN_ACCOUNT = _words("me whoami profile account auth self userinfo")
TENANTS = _words("tenant org organization organisation")
SECRETS = _words("token secret signature sig")
CAPABILITIES = SECRETS | _words("share invite invitation")
WRAPPERS = _words("body data item result record row object entry value content payload response request hit node edge")
PROSE = _words(
    "answer bio body caption comment content description detail fact filename input instruction label memory message "
    "msg name note prompt query question reason subject summary system tag text title topic value"
)
TERMS = _words("q query search term keyword filter text question prefix contain")
FILTERS = _words("filter where metadata")
ACTIONS = _words("action command operation op")
MAKING = _words("create add save store new write put set")
PAGES = {"page": 1, "offset": 0, "skip": 0, "limit": 50, "size": 50}
ADDRESSES = _words("url uri endpoint webhook link href callback")
HOSTS = _words("host hostname domain")
DANGEROUS = _words("path code command cmd script password passwd")
"""An optional field with such a name is left out, since a service may run it or be locked by it."""
OPENNESS = _words("public shared share published visible visibility global everyone")
READ_ONLY_ROLES = ("viewer", "view", "reader", "read", "readonly", "read_only", "read-only")


def singular(word: str) -> str:
    """Return ``memory`` for ``memories``. It need only give a word and its plural the same form."""
    if word.endswith("ies"):
        return word[:-3] + "y"
    if word.endswith(("sses", "xes", "ches", "shes", "uses", "iases")):
        return word[:-2]
    if word.endswith("s") and not word.endswith(("ss", "us", "ias")) and len(word) > 2:
        return word[:-1]
    return word


@functools.lru_cache(maxsize=4096)
def words(name: object) -> tuple[str, ...]:
    """Return the words of a name, each in the singular."""
    text = str(name).replace("IDs", "Ids")
    return tuple(singular(word) for word in words_of_name(text))


def last_word(name: object) -> str:
    """Return the word that says what kind of thing a name stands for, as ``id`` does in ``chat_id``."""
    return "".join(words(name)[-1:])


def is_id(name: object) -> bool:
    """Tell whether a field is named as an id, or as a list of them."""
    return last_word(name) in ID_ENDINGS


def is_key(name: object) -> bool:
    """Tell whether a field is named as something else by which a thing may be found, such as its slug."""
    return last_word(name) in KEY_ENDINGS


def noun_of(name: object) -> str:
    """Return what a field or a path segment is about: ``knowledge_base`` for ``knowledgeBaseIds``, none for ``id``."""
    parts = [word for word in words(name) if word != "x"]  # As in the header X-Chat-Id.
    if parts and parts[-1] in ID_ENDINGS | KEY_ENDINGS:
        parts.pop()
    return "_".join(parts)


def likeness(one: str, other: str) -> float:
    """Return from 0 to 1 how likely two nouns are to mean the same."""
    if one == other:
        return 1
    shorter, longer = sorted((one, other), key=len)
    longer_words = longer.split("_")
    if shorter.replace("_", "") == longer.replace("_", ""):
        return 1
    if shorter.split("_")[-1] == longer_words[-1]:  # folder, parent_folder
        return 0.7
    if shorter in longer_words or shorter == "".join(word[:1] for word in longer_words):  # kb, knowledge_base
        return 0.5
    if len(shorter) >= 3 and shorter.isalpha() and longer_words[-1].startswith(shorter):  # doc, document
        return 0.5
    return 0
