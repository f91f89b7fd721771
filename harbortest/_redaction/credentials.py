"""What credentials look like, as the names of values and inside text."""

import functools
import html
import re
from collections.abc import Iterable
from urllib.parse import unquote

from .._snapshot.values import MASK
from .streamed_words import FIELD, places_of_text

# A name is matched in lower case, with all but its letters and digits taken out.
_CREDENTIAL_NAME = (
    r"pass(?:word|wd|phrase|code)|secret(?!ar)|cookie|authorization|credential|connectionstring"
    r"|(?:api|private|access|signing|account|auth|client|consumer|encryption|license|master|service|servicerole"
    r"|shared|ssh|subscription|app|application|admin|hmac|functions|webhook)key"
    r"|(?:access|refresh|auth|api|bearer)token|token$|signature$|^(?:auth|jwt|bearer|sig|otp|totp|cvv|cvc|creds)$"
    r"|^(?:phpsessid|authentication|mnemonic|jsessionid|codeverifier|clientassertion|samlresponse)$"
    r"|(?:db|database|admin|root|user|smtp|mail|ftp|redis|pg|sql)(?:pass|pwd?)(?:prod|dev|test|\d+)?$|authheaders?$"
    r"|(?:openai|anthropic|claude|gemini|google|azure|aws|stripe|sendgrid|mailgun|twilio|groq|cohere|mistral"
    r"|pinecone|supabase|fernet|aes|jwt|llm)key$"
)
# These count only as the last word of a name: DB_PASS is a password, and bypass is not.
_LAST_WORDS = {"auth", "creds", "jwt", "pass", "pat", "pw", "pwd"}
# A name with one of these words may be a cache's key or a count of tokens, so its value must look random too.
_HINTS = {"appid", "auth", "bearer", "jwt", "oauth", "pass", "pwd", "recovery", "sas", "token", "tokens"}
_WORD = re.compile(r"[A-Z]?[a-z]++|[A-Z]+(?![a-z])")
_SIGNING_IN = r"(?:login|signin|authenticate|getkey|createkey|generatekey)$"
_LONGEST_NAME = 200
_MOST_REMEMBERED = 10_000

# Each pattern can fail only within a bounded distance or a single word, which keeps redaction linear.
_SCHEME = re.compile(
    r"([bB](?:(?<!\w.)|(?<=\\[nrt].))"
    r"(?:(?i:earer)\s++(?!(?:of|token|tokens|bonds?|is|was|has|must|may|will|and|or|to|in)\b(?![-_.+/=]\S))"
    r"|(?i:asic)\s++(?!(?:[A-Za-z][a-z]*+|[A-Z\d]{1,5}+)\b(?![+/=]))))[^\s'\"\\,;]++"
)
_URL_PASSWORD = re.compile(r"(://[^\s/:]{0,256}+:)[^\s/]{1,1024}(?=@)")
_URL_TOKEN = re.compile(r"(://)[\w-]{16,1024}+(?=:?@|:x-oauth-basic@|:\*\*\*@)")  # In place of a user, as in a DSN.
_BARE_DSN = re.compile(
    r"((?<![^\s'\"=])\w{1,64}+:|:thin:\w{1,64}+/)[^\s/@]{1,256}+(?=@tcp\(|@unix\(|@//|@[\w.-]{1,256}+:\d)"
)
_URL_PARAMETER = re.compile(r"([?&](?:amp;)?(?i:key|code|ticket|hmac|sid|session)=)[\w%.~+/=-]{16,}+")
_WEBHOOK = re.compile(
    r"(hooks\.slack\.com/\w++/|discord(?:app)?\.com/api/webhooks/|api\.telegram\.org/bot|webhook\.office\.com/)[\w/:@-]++"
)
_DATA_URL = re.compile(r"(:(?<=\b(?i:data):)[\w/+.;=-]{0,100}+,)([^\s'\"]{32,}+)")
_PEM = re.compile(r"(-----BEGIN [A-Z ]{0,30}PRIVATE KEY(?: BLOCK)?-----)(?:[\w\s+/=\\:,]|-(?!-))++")
_CURL_USER = re.compile(r"((?<![^\s'\"])(?:-u|--user)(?:[ =]|['\"], )['\"]?[^\s:]{1,256}+:)[^\s'\"]++")
_SHORT_OPTION = re.compile(
    r"((?:mysql\w{0,5}\b.{0,100}? -p|(?:sshpass|docker login|az login)\b.{0,100}? -p +)['\"]?)[^\s'\"]++"
)
_IN_PROSE = re.compile(r"(\b(?i:key|token|secret|password)(?: [a-z]{1,10}+){0,2}:? ['\"]?)([\w.~+/-]{16,}+)")
_ESCAPED_SIGN = re.compile(r"%(?:3[AaDdFf]|5[BbDdFf]|2[26])|&quot;")
_OPTION = re.compile(r"(?<!\S)--([\w-]++) ++(?!-)")
_XML_TAG = re.compile(r"<(?:\w++:)?([\w-]++)>(?=[^<])")

_PROVIDERS = (
    r"sk-|sk_|rk_|pk_live_|whsec_|gh[pousr]_|github_pat_|gl(?:pat|rt|dt|ptt)-|xox[a-z][-.]|xapp-|hf_|gsk_|xai-|pplx-"
    r"|r8_|npm_|pypi-|AIza|ya29\.|GOCSPX-|SG\.|shp(?:at|ss|ca|pa)_|do[opr]_v1_|dckr_pat_|lsv2_|ls__|tvly-|pcsk_"
    r"|nvapi-|sbp_|sb_secret_|lin_api_|ntn_|secret_|hv[sb]\.|sq0(?:atp|csp)-|xkeysib-|ATATT|sntry[su]_|PMAK-|dapi"
    r"|fw_|csk-|jina_|key-(?=\w{24})|pat-(?=[a-z]{2}\d-)|1//0"
    r"|figd_|CFPAT-|phx_|pul-|tskey-|glsa_|NRAK-|AGE-SECRET-KEY-|rpa_|e2b_|ABSK|dp\.(?:st|pt|sa)\.|re_|fc-|pa-|EAA[A-Z]"
)
# Each of these is far quicker to find than a whole key.
_LONG_WORD = re.compile(r"[A-Za-z0-9_-]{15}")
_START_OF_KEY = re.compile(f"{_PROVIDERS}|AKIA|ASIA|SK|:AA|eyJ")
# A key has a digit or a capital, unlike the words that may also follow such a prefix.
_KEY = re.compile(
    r"(?:(?<![A-Za-z\d_-])|(?<=\\[nrt])|(?<=%[\dA-F]{2}))"
    rf"(?:(?:{_PROVIDERS})(?=[a-z_.-]{{0,40}}+[A-Z\d])[\w.+/=-]{{15,}}+"
    r"|(?:AKIA|ASIA)[A-Z\d]{16}|SK[\da-f]{32}|\d{8,10}:AA[\w-]{30,}+|eyJ[\w-]{8,}+(?:\.[\w-]*+){2,4})"
)

_NAME_IN_PAIR = re.compile(
    r"""(?:[(\[]\s{0,40}+b?\\{0,7}+['"]|['"](?=--))([\w-]++)\\{0,7}+['"],\s{0,40}+(?=b?\\{0,7}+['"])"""
)
_NAME_THEN_VALUE = re.compile(
    r"""(?i:name|key)\\{0,7}+['"]?[:=] ?\\{0,7}+['"]([\w-]++)\\{0,7}+['"],?\s{0,40}+"""
    r"""\\{0,7}+['"]?(?i:value)\\{0,7}+['"]?[:=] ?"""
)
_VALUE_THEN_NAME = re.compile(
    r"""((?i:value)['"]?[:=] ?)(?=['"][^'"]{1,1024}+['"],?\s{0,40}+['"]?(?i:name|key)['"]?[:=] ?['"]([\w-]++))"""
)
# A search is many times faster from a rare character, so a name is read backwards from its colon.
_NAME_BACKWARDS = re.compile(r""":[ \t]*+\]?['"]?\\{0,7}+(?!\d\d(?:[: ]|T\d))([\w-]++)""")  # Not a time of day.
_SEPARATOR = re.compile(r"(?::|=>|==?+)[ \t]*+(?:[|>]-?(?=\n))?(?:\n[ \t]++(?=['\"]|\S++(?<!:)$))?", re.MULTILINE)
_ASSIGNED_VALUE = re.compile(
    r"""b?(\\{0,7}+["'])((?:(?!\1)(?:\\.|.))*+)"""
    r"""|((?i:bearer|basic|token|api-?key|bot|key|negotiate|ntlm|oauth|ssws|splunk|dpop|jwt)[ ]++)?"""
    r"""((?:[^\s'",;&)}<]|<(?!/)|; (?=[\w-]++=))++)"""
)
_BRACKET_OR_STRING = re.compile(r"""[\[{(]|[\]})]|(\\{0,7}+["'])(?:(?!\1)(?:\\.|.))*+\1?""")
_NEXT_WORD = re.compile(r"""\\{0,7}+['"]?([\w.~+/-]{16,256}+)""")
_RANDOM_WORD = re.compile(r"(?=.*\d)(?=.*[a-z])(?=.*[A-Z])\S{16,}|[\da-f]{32,}")


class Credentials:
    """Knows the usual names of credentials, and any that end in one of ``extra_names``."""

    def __init__(self, extra_names: Iterable[str]) -> None:
        extras = [_squash(name) for name in extra_names]
        if not all(extras):
            raise ValueError("Each of extra_keys needs a letter or a digit, or it would mask every value.")
        self._names = "|".join([_CREDENTIAL_NAME, *(f"{name}$" for name in extras)])
        self._tool_names = f"{self._names}|{_SIGNING_IN}"
        self.shows_streamed_words = FIELD not in extras

    def is_name(self, key: object) -> bool:
        """Tell whether the value under ``key`` is a credential."""
        if isinstance(key, bytes):
            key = key.decode("latin-1")
        return isinstance(key, str) and len(key) < _LONGEST_NAME and _is_among(self._names, str.__str__(key))

    def may_be_name(self, key: object) -> bool:
        """Tell whether the value under ``key`` is a credential if it looks random."""
        if not isinstance(key, str) or len(key) >= _LONGEST_NAME:
            return False
        if _squash(key).endswith("idempotencykey"):  # It opens nothing, and it shows why a retry paid twice.
            return False
        return key.lower().endswith("key") or has_hint(key)

    def deals_in_credentials(self, tool: object) -> bool:
        """Tell whether a tool is named for a credential, as ``get_access_token`` and ``login`` are."""
        return isinstance(tool, str) and _is_among(self._tool_names, tool[-_LONGEST_NAME:])

    def mask(self, text: str) -> str:
        """Return ``text`` with its credentials masked. Each pattern is tried only if it could match."""
        if ("%" in text or "&quot;" in text) and _ESCAPED_SIGN.search(text):  # As in a URL within a URL.
            text = self._mask_plain(text)
            plain = _ESCAPED_SIGN.sub(lambda sign: html.unescape(unquote(sign[0])), text)
            masked = self._mask_plain(plain)
            if masked == plain:
                return text  # Nothing was hiding behind the escapes, so they stay as they were written.
            return masked
        return self._mask_plain(text)

    def _mask_plain(self, text: str) -> str:
        if " " in text or not text.isprintable():
            lowered = text.lower()
            if "bearer" in lowered or "basic" in lowered:
                text = _keep_first_group(_SCHEME, text)
            if "-----begin" in lowered:
                text = _keep_first_group(_PEM, text)
            if "-u" in text:
                text = _keep_first_group(_CURL_USER, text)
            if " -p" in text:
                text = _keep_first_group(_SHORT_OPTION, text)
            if "key" in lowered or "token" in lowered or "secret" in lowered or "password" in lowered:
                text = _IN_PROSE.sub(_mask_if_random, text)
        if ":" in text or "=" in text:
            text = _mask_urls(text)
        if _LONG_WORD.search(text) and _START_OF_KEY.search(text):
            text = _KEY.sub(MASK, text)
        found = self._assignments_in(text)
        if found and self.shows_streamed_words and (words := places_of_text(text)):
            found = [(name, value) for name, value in found if name not in words]
        if found:
            return _mask_assignments(text, found)
        return text

    def _assignments_in(self, text: str) -> list[tuple[int, int]]:
        """Return where each credential's name starts, and where its value does."""
        found = []
        if "," in text and ("'" in text or '"' in text):
            found += self._named(_NAME_IN_PAIR, text)
        if "alue" in text:
            found += self._named(_NAME_THEN_VALUE, text)
            found += [pair.span() for pair in _VALUE_THEN_NAME.finditer(text) if self.is_name(pair[2])]
        if "--" in text:
            found += self._named(_OPTION, text)
        if "</" in text:
            found += self._named(_XML_TAG, text)
        if ":" in text or "=" in text:
            backwards = text.replace("=", ":")[::-1]
            end = len(text)
            for name in _NAME_BACKWARDS.finditer(backwards):
                is_sure = self.is_name(key := name[1][::-1])
                if (is_sure or self.may_be_name(key)) and (separator := _SEPARATOR.match(text, end - name.start() - 1)):
                    word = _NEXT_WORD.match(text, separator.end())
                    if is_sure or (word and looks_random(word[1])):
                        found.append((end - name.end(), separator.end()))
        return found

    def _named(self, pattern: re.Pattern[str], text: str) -> list[tuple[int, int]]:
        return [found.span() for found in pattern.finditer(text) if self.is_name(found[1])]


def looks_random(value: object) -> bool:
    """Tell whether a value is one long word of the kind that a machine makes up."""
    return isinstance(value, str) and _RANDOM_WORD.fullmatch(value) is not None


@functools.lru_cache(maxsize=_MOST_REMEMBERED)
def has_hint(name: str) -> bool:
    """Tell whether a name has a word that goes with credentials, as ``token_for_user`` has."""
    return not _HINTS.isdisjoint(map(str.lower, _WORD.findall(name)))


def _mask_if_random(found: re.Match[str]) -> str:
    if looks_random(found[2]):
        return found[1] + MASK
    return found[0]


def _keep_first_group(pattern: re.Pattern[str], text: str) -> str:
    return pattern.sub(lambda found: found[1] + MASK, text)


def _mask_urls(text: str) -> str:
    if "@" in text:
        for pattern in (_URL_PASSWORD, _URL_TOKEN, _BARE_DSN):
            text = _keep_first_group(pattern, text)
    if "?" in text:
        text = _keep_first_group(_URL_PARAMETER, text)
    if "hook" in text or "telegram" in text:
        text = _keep_first_group(_WEBHOOK, text)
    if "," in text and "data:" in text.lower():
        text = _DATA_URL.sub(lambda url: f"{url[1]}<{len(url[2])} characters>", text)
    return text


def _mask_assignments(text: str, assignments: list[tuple[int, int]]) -> str:
    """Mask ``password=x`` and ``"api_key": "x"``, as in a URL, JSON or a printed dict."""
    pieces = []
    done = 0
    for name, start in sorted(assignments):
        if name < done:
            continue
        if text.startswith(("[", "{", "("), start):
            pieces += [text[done:start], MASK]
            done = _end_of_brackets(text, start)
        elif value := _ASSIGNED_VALUE.match(text, start):
            is_quoted = value[1] is not None
            secret_start = value.start(2) if is_quoted else value.start(4)  # The quote or the scheme stays.
            pieces += [text[done:secret_start], MASK]
            done = value.end()
    return "".join([*pieces, text[done:]])


def _end_of_brackets(text: str, start: int) -> int:
    depth = 0
    for token in _BRACKET_OR_STRING.finditer(text, start):
        if token[0] in "[{(":
            depth += 1
        elif token[0] in "]})":
            depth -= 1
        if not depth:
            return token.end()
    return len(text)


@functools.lru_cache(maxsize=_MOST_REMEMBERED)
def _is_among(names: str, key: str) -> bool:
    words = _WORD.findall(key)
    return re.search(names, _squash(key)) is not None or (bool(words) and words[-1].lower() in _LAST_WORDS)


def _squash(key: str) -> str:
    return re.sub(r"[\W_]+", "", key).lower()
