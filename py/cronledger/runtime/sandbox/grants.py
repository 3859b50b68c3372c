"""What one holder has been granted, and the record of what scripts ask for."""

import json
import re
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase

from cronledger.keys.grant_key import GrantKey
from cronledger.keys.secret_store import SecretStore
from cronledger.model.hooks import EXTRA
from cronledger.store.base import Row

PROJECT_SANDBOX = "project"

# No secret is in these, and scripts misbehave without them.
_FOR_EVERYONE = re.compile(
    r"TZ|LANG|LANGUAGE|LC_[A-Z]+|TERM|ID|QL_BRANCH|cmd_ql|cmd_task|TS_NODE_COMPILER_OPTIONS"
    r"|QL_LANG|BACK_PORT|SKIP_PUSH_TITLE"
    r"|PYTHON(UNBUFFERED|IOENCODING|UTF8|DONTWRITEBYTECODE)|PYENV_(ROOT|VERSION)"
    r"|TASK_(RUN|PYTHON|PYTHON_OF_LIBRARIES|NODE_LIBRARIES)"
    r"|SSL_CERT_(FILE|DIR)|(REQUESTS|CURL)_CA_BUNDLE|NODE_EXTRA_CA_CERTS|GIT_SSL_CAINFO"
)
_PROXY = re.compile(r"(?i:https?|all|no)_(?i:proxy)")
# A sandbox has its own of each of these, and bash sets the last ones.
_NEVER_GRANTED = re.compile(
    r"HOME|USER|LOGNAME|TMPDIR|PATH|QL_DIR|(TASK|_task|dir|file)_\w+|PWD|OLDPWD|SHLVL|_"
)
_SET_BY_A_HOOK = re.compile(
    r"""(?x)
      (?<![\w$]) export \s+ ([A-Za-z_]\w*) (?! \w | =(?:""|''|\s|$) )
    | (?<![^\s;&(]) ([A-Z][A-Z0-9_]*) \+?= (?! ""|''|\s|$ )
    | (?: process\.env | environ ) (?: \. | \[['"] ) (\w+) (?: ['"]\] )? \s* (?:\|\||\?\?)?= (?!=)
    | environ\.setdefault\( ['"] (\w+)
    """,
    re.ASCII,
)


class Grants:
    def __init__(self, rows: Iterable[Row], key: GrantKey | None) -> None:
        """Takes the rows of one holder in current_grants."""
        self._key = key
        self._judged: set[str] = set()
        self.by_hand: dict[str, bool] = {}  # names and patterns, granted or revoked
        self.by_mention: set[str] = set()
        self.paths: dict[str, bool] = {}  # each with whether it may be written
        self.is_trusted = False
        for row in rows:
            if row["kind"] == "variable":
                self._take_variable(row)
            elif row["kind"] == "trust":
                self.is_trusted = bool(row["is_granted"])
            elif row["is_granted"]:
                self.paths[row["item"]] = self.paths.get(row["item"]) or row["kind"] == "write"
        self._patterns = {name: given for name, given in self.by_hand.items() if "*" in name}

    def _take_variable(self, row: Row) -> None:
        self._judged.add(row["item"])
        if (row["is_granted"] or row["is_by_hand"]) and self._key:
            if (name := self._key.name_in(row)) and row["is_by_hand"]:
                self.by_hand[name] = bool(row["is_granted"])
            elif name:
                self.by_mention.add(name)

    def set_by_hand(self, name: str) -> bool | None:
        """Returns whether a person granted or revoked the name, or None if nobody did.

        The name itself outranks a pattern, and a longer pattern a shorter one.
        """
        if name in self.by_hand:
            return self.by_hand[name]
        fitting = [pattern for pattern in self._patterns if fnmatchcase(name, pattern)]
        return self._patterns[max(fitting, key=len)] if fitting else None

    def allows(self, name: str) -> bool:
        by_hand = self.set_by_hand(name)
        return name in self.by_mention if by_hand is None else by_hand

    def unjudged(self, names: Iterable[str]) -> set[str]:
        return {
            name for name in names if not (self._key and self._key.digest(name) in self._judged)
        }

    def lacks(self, name: str) -> bool:
        """Returns whether the name is withheld although no person has revoked it."""
        return name not in self.by_mention and self.set_by_hand(name) is None


def grants_of(secret_store: SecretStore, project: Row, holder: str) -> Grants:
    """Reads a holder's grants. `project` is a row of project_sandboxes."""
    asked = {"project_id": project["project_id"], "holder": holder}
    rows = list(secret_store.store.rows("grants_of_holder", **asked))
    has_names = any(row["sealed_name"] for row in rows)
    return Grants(rows, GrantKey.of(secret_store, project) if has_names else None)


def is_for_everyone(name: str, value: str) -> bool:
    return bool(_FOR_EVERYONE.fullmatch(name) or (_PROXY.fullmatch(name) and "@" not in value))


def can_be_granted(name: str) -> bool:
    return not _NEVER_GRANTED.fullmatch(name)


def names_set_by(text: str) -> set[str]:
    """Returns the variables to which config.sh or a hook plainly gives a value."""
    code = (line for line in text.split("\n") if not line.lstrip().startswith(("#", "//")))
    return {"".join(groups) for groups in _SET_BY_A_HOOK.findall("\n".join(code))}


def names_to_judge(env_names: Iterable[str], hooks: Mapping[str, str]) -> set[str]:
    """Returns the names of all the variables that a Project can grant."""
    names = set(env_names).union(*(names_set_by(hooks[name]) for name in hooks if name != EXTRA))
    return {name for name in names if can_be_granted(name) and not _FOR_EVERYONE.fullmatch(name)}


def note_asks(
    secret_store: SecretStore, project_id: str, asker: str, asks: Mapping[str, bool]
) -> None:
    """Records the names that a script has read, each with whether it was withheld."""
    store = secret_store.store
    if key := GrantKey.of(secret_store, store.recall("project_sandboxes", project_id=project_id)):
        listed = [[key.digest(name), asks[name], key.seal(name)] for name in asks]
        with store.transaction():
            store.call(
                "note_asks", project_id=project_id, asker=asker, asks_json=json.dumps(listed)
            )


def option_for(holder: str) -> str:
    """Returns the option by which `env grant` names a sandbox."""
    return "--" + holder.replace("/", " ")
