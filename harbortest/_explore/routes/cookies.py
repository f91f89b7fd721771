"""One caller's credentials: the headers that ``sign_in`` gave, and the cookies that the service has set since."""

import re
from collections.abc import Mapping

from . import names

# Several Set-Cookie headers arrive joined by commas. The comma in a date is followed by no name and equals sign.
_NEXT_COOKIE = re.compile(r",\s*(?=[^;,=\s]+=)")
_REMOVAL = re.compile(r";\s*(?:max-age=(?:0|-)|expires=[^;]*19[67]\d)", re.IGNORECASE)
_CSRF_HEADERS = ("X-CSRFToken", "X-CSRF-Token", "X-XSRF-TOKEN")  # Django's, Rails's and Angular's.


class Credentials:
    """What a browser would keep for one user."""

    def __init__(self, headers: Mapping[str, object]) -> None:
        self._headers = {name: str(value) for name, value in headers.items() if name.lower() != "cookie"}
        self._cookies: dict[str, str] = {}
        for name, value in headers.items():
            if name.lower() == "cookie":
                pairs = (pair.strip().partition("=") for pair in str(value).split(";"))
                self._cookies |= {key: content for key, _, content in pairs if key}

    def names(self) -> set[str]:
        """Return the names of its headers and cookies, in lower case."""
        return {name.lower() for name in (*self._headers, *self._cookies)}

    def claims(self) -> dict[str, str]:
        """Return the headers that name a tenant or a user, as ``X-Tenant-Id`` does."""
        nouns = names.TENANTS | names.PEOPLE | {"workspace", "project", "team", "account"}
        about_them = {name: value for name, value in self._headers.items() if names.noun_of(name) in nouns}
        return {name: value for name, value in about_them.items() if not names.is_key(name)}

    def proofs(self) -> list[str]:
        """Return the values that may prove who the caller is."""
        kinds = names.SECRETS | {"authorization", "key"}
        headers = {name: value for name, value in self._headers.items() if names.last_word(name) in kinds}
        return [value for name, value in (headers | self._cookies).items() if not _is_against_forgery(name)]

    def secrets(self) -> list[str]:
        """Return the values that no message may show."""
        return [value.rpartition(" ")[2] for value in (*self._headers.values(), *self._cookies.values())]

    def headers(self, more_cookies: Mapping[str, object]) -> dict[str, str]:
        """Return the headers of a request.

        There is always a ``Cookie``, if only an empty one. Without it a client adds what is in its own jar, and that is
        the session of whoever came last.
        """
        cookies = {**self._cookies, **more_cookies}
        headers = {**self._headers, "Cookie": "; ".join(f"{name}={value}" for name, value in cookies.items())}
        tokens = [value for name, value in self._cookies.items() if _is_against_forgery(name)]
        if tokens and not any(map(_is_against_forgery, self._headers)):
            headers |= dict.fromkeys(_CSRF_HEADERS, tokens[0])
        return headers

    def take_cookies(self, set_cookie: str) -> None:
        """Keep the cookies of a reply. A header that repeated a cookie, as a CSRF token does, follows it."""
        for cookie in _NEXT_COOKIE.split(set_cookie):
            name, has_value, value = cookie.partition(";")[0].strip().partition("=")
            old_value = self._cookies.pop(name, None)
            if has_value and not _REMOVAL.search(cookie):
                self._cookies[name] = value
                self._headers |= {header: value for header, each in self._headers.items() if each == old_value}


def _is_against_forgery(name: str) -> bool:
    return re.search("[cx]srf", name, re.IGNORECASE) is not None
