"""Values that a snapshot holds beside plain data."""

from typing import Self


class Unread(str):
    """Stands for an object whose data could not be read. It is shown as ``<TypeName>``."""

    remedy: str
    is_kits_fault: bool
    """Whether the kit should have been able to read it. That fails a leak check wherever the object is."""

    def __new__(cls, kind: type, remedy: str, is_kits_fault: bool = False) -> Self:
        unread = super().__new__(cls, f"<{kind.__name__}>")
        unread.remedy, unread.is_kits_fault = remedy, is_kits_fault
        return unread
