"""The panel's .env. Its server reads that with dotenv, and its tasks inherit the variables."""

import re
from pathlib import Path

from cronledger.model.canonical import is_storable
from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.model.shell.config_file import Line

DOTENV = ".env"

# No shell reads it, so nothing is computed, and a value with no quotes may have spaces.
_ASSIGNMENT = re.compile(
    r"""(?mx) ^[ \t]* (?:export[ \t]+)? ([A-Za-z_]\w*) (?:[ \t]*=|:[ \t]) [ \t]*
    (?: (['"`]) ((?:\\\2|(?!\2)[\s\S])*) \2 (?=[ \t]*(?:\#|$)) | ([^\#\n]*) )""",
    re.ASCII,
)
# Its ports, secrets and folders, and what it sets anew for each task.
_OF_THE_SERVER = re.compile(
    r"((BACK|CRON|GRPC|PUBLIC|UPDATE)_)?PORT|SECRET|(JWT|QINIU|BIND|SENTRY)_\w+|LOG_LEVEL"
    r"|CORS_ORIGIN|NODE_ENV|Ql(Port|GrpcPort|BaseUrl)|QL_((DATA_)?DIR|BASE_URL|SCHEDULER)"
    r"|HOME|(NODE_|PYTHON)?PATH"
)


def dotenv_lines(text: str, path: Path | str) -> list[Line]:
    """Each assignment. Only a variable of the owner's has a value."""
    if "\0" in text:
        raise Refusal("config_not_text", path=path)
    text = re.sub(r"\r\n?", "\n", text)
    found = list(_ASSIGNMENT.finditer(text))
    last, lines, number, counted = {each[1]: each for each in found}, [], 1, 0
    for each in found:
        name, quote, quoted, bare = each.groups()
        value = quoted if quote else bare.strip()
        if quote == '"':
            value = value.replace("\\n", "\n").replace("\\r", "\r")
        faults = {
            "left_of_the_panel": _OF_THE_SERVER.fullmatch(name),
            "left_set_again": last[name] is not each,
            "left_empty": not value,
            "left_not_utf8": not is_storable(value),
        }
        fault = next((Phrase(key) for key, applies in faults.items() if applies), None)
        number, counted = number + text.count("\n", counted, each.start()), each.start()
        lines.append(Line(number, name, None if fault else value, fault, value))
    return lines
