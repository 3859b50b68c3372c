"""Which texts of a value are secret, and which are too short or too common to be."""

import json
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import quote

SHORTEST_VALUE, SHORTEST_TOKEN, SHORTEST_WITHOUT_A_DIGIT = 6, 8, 12
TOKEN_CHARACTERS = r"A-Za-z0-9_.+/%@#$!*^~-"

_TOKEN = re.compile(f"[{TOKEN_CHARACTERS}]{{{SHORTEST_TOKEN},}}")
_PAIR = re.compile(rf"(?<![\w.-])[\w.-]++=([{TOKEN_CHARACTERS}]++)", re.ASCII)
# The name in `name=value` or `"name":`. The = that pads base64 has no value after it.
_KEY = re.compile(r"""(?<![\w.+/%-])[A-Za-z_.-]++(?==[^=;&\s"']|":)""", re.ASCII)
_ORIGIN = r"(?<![a-z0-9+])[a-z][a-z0-9+]*+://(?:(?P<login>[^/\s]*)@)?[\w.:\[\]-]*+"
_URL = re.compile(rf"(?:{_ORIGIN}|(?<!\S)(?=/[a-z]+/))(?P<path>[^\s?;,\"']*)", re.ASCII)
_WEB_ORIGIN = re.compile(r"https?(?:://|%3A%2F%2F)[\w.:-]*+/?", re.ASCII)
_COMMON = re.compile(
    r"""\W?(?:
        [A-Z]?[a-z]{1,11} | [A-Z]{1,11}                             # a word
      | \d{1,4}0{2,6}                                               # a round number
      | 20\d\d[-/]?[01]\d[-/]?(?:[0-3]\d?)?(?:[T\ ][\d:.]*Z?)?      # a date
      | (?:[a-z0-9-]+\.)+(?:com|net|org|cn|io) | \d{1,3}(?:\.\d{1,3}){3}  # a host
      | (?:/[a-z._-]{1,11}){2,}                                     # a folder
    )\W?""",
    re.VERBOSE | re.ASCII,
)
_WORDS = re.compile(r"(?>[A-Z]?[a-z]{3,}|[\W_])++")
_FOUR_CONSONANTS = re.compile("[b-df-hj-np-tv-xz]{4}", re.IGNORECASE)
_WORD_IN_A_PATH = re.compile(r"/[a-z]{1,15}(?![^/])")
_NAME_OF_A_SECRET = re.compile(r"(?:PASS(?:WORD|WD)?|PWD|SECRET|TOKEN|KEY|COOKIE|PIN)S?$", re.I)
_NEVER_ESCAPED = re.compile(r"[\w.~-]*", re.ASCII)


class Value(NamedTuple):
    name: str
    text: str
    row_id: int | None = None  # what a hook exports has no row

    @property
    def label(self) -> str:
        return f"[{self.name}]" if self.row_id is None else f"[{self.name} #{self.row_id}]"

    def __repr__(self) -> str:
        return f"Value({self.label})"


def phrases_of(value: Value) -> set[str]:
    """Returns the texts that are masked only where they appear whole.

    None has a line end, so a whole line is never held back.
    """
    is_named_secret = bool(_NAME_OF_A_SECRET.search(value.name))
    found = set()
    for line in value.text.splitlines():
        for account in {line.strip(), *map(str.strip, line.split("&"))}:
            is_common = _COMMON.fullmatch(account) and not is_named_secret
            if not (is_common or _WEB_ORIGIN.fullmatch(account)):
                found.add(account)
            found.update(_passwords_in(account))
        found.update(
            pair[0]
            for pair in _PAIR.finditer(line)
            if len(pair[0]) >= SHORTEST_TOKEN and not _is_token(pair[1])
        )
    long_enough = (phrase for phrase in found if len(phrase) >= SHORTEST_VALUE)
    return {form for phrase in long_enough for form in _forms_of(phrase)}


def tokens_of(value: Value) -> list[str]:
    """Returns the texts that are masked even where only a part of them appears."""
    text = _URL.sub(_without_origin, value.text) if "/" in value.text else value.text
    text = _KEY.sub(_without_key, _WEB_ORIGIN.sub(" ", text))
    tokens = list(filter(_is_token, _TOKEN.findall(text)))
    return tokens + [quote(token, safe="") for token in tokens if "+" in token or "/" in token]


def is_distinctive(part: str, before: str, after: str) -> bool:
    """Returns whether a part of a token, between these characters of it, is unlikely by chance."""
    if len(set(part)) < 3:
        return len(part) >= SHORTEST_WITHOUT_A_DIGIT
    starts_in_a_word = before.isalpha() and part[0].islower()
    ends_in_a_word = part[-1].isalpha() and after.islower()
    return (
        starts_in_a_word or ends_in_a_word or bool(_FOUR_CONSONANTS.search(part)) or _is_token(part)
    )


def _is_token(text: str) -> bool:
    shortest = SHORTEST_WITHOUT_A_DIGIT if _WORDS.fullmatch(text) else SHORTEST_TOKEN
    return len(text) >= shortest and not _COMMON.fullmatch(text)


def _passwords_in(account: str) -> Iterator[str]:
    """Yields a URL's password or the fields of `user#password`, in which even a word is secret."""
    if "://" in account:
        yield from (
            url["login"].partition(":")[2] for url in _URL.finditer(account) if url["login"]
        )
    elif "#" in account and "=" not in account:
        yield from account.split("#")


def _without_origin(url: re.Match[str]) -> str:
    """Splits a URL into steps that are judged alone. Only a web address's host is dropped."""
    is_web = url[0].startswith(("http", "socks", "/"))
    path = _WORD_IN_A_PATH.sub("", url["path"])
    kept = f"{url['login'] or ''} {path}" if is_web else url[0].partition("://")[2]
    return " " + kept.replace("/", " ").replace("@", " ")


def _without_key(key: re.Match[str]) -> str:
    return " " if key[0].islower() or key[0].isupper() or _WORDS.fullmatch(key[0]) else key[0]


def _forms_of(phrase: str) -> set[str]:
    """Returns the phrase as it is, as in JSON, and as Python and JavaScript encode it for a URL."""
    if _NEVER_ESCAPED.fullmatch(phrase):
        return {phrase}
    encoded = quote(phrase, safe="", errors="replace")
    forms = {phrase, encoded, encoded.replace("%2F", "/"), encoded.replace("%20", "+")}
    forms |= {json.dumps(phrase)[1:-1], json.dumps(phrase, ensure_ascii=False)[1:-1]}
    if re.search("[!*'()]", phrase):
        forms.add(quote(phrase, safe="!*'()", errors="replace"))
    return forms
