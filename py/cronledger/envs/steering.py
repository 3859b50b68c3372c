"""Variables that steer a run: they make its programs load code, or send its traffic elsewhere.

To set one is to write code, so only whoever may write code may change one.
"""

import re
from collections.abc import Iterable

from cronledger.model.environment import EnvRow
from cronledger.model.errors.refusal import Refusal

_PATTERNS = (
    # The loader and the C library.
    "LD_.* DYLD_.* GLIBC_.* MALLOC_.* .*PATH TZDIR HOSTALIASES LOCALDOMAIN RES_OPTIONS",
    # The shell, which also works out what is assigned to a numeric variable of its own.
    "BASH.* ENV IFS SHELL SHELLOPTS PS[0-4] PROMPT_COMMAND (GLOB|EXEC)IGNORE POSIXLY_CORRECT",
    "S?RANDOM SECONDS OPTIND LINENO HISTCMD MAILCHECK TMOUT ZDOTDIR TEXTDOMAINDIR",
    # Where programs look for their settings, and which others they start.
    "HOME (OLD)?PWD TMPDIR TE?MP XDG_.* EDITOR VISUAL PAGER BROWSER LESS(OPEN|CLOSE) TAR_OPTIONS",
    "CC CXX MAKEFLAGS MAKEFILES GIT_.* SSH_.* PUPPETEER_.* PLAYWRIGHT_.* SE_.*_URL",
    # Interpreters and their installers.
    "NODE_.* TS_NODE_.* TSX_.* ESBUILD_.* BUN_.* DENO_.* DOTENV_.* (?i:P?NPM_CONFIG_.*) PNPM_HOME",
    "YARN_.* COREPACK_.* PYTHON.* _PYTHON.* __PYVENV_.* VIRTUAL_ENV PIP_.* UV_.* PERL(5.*|LIB|_.*)",
    "RUBY(OPT|LIB) GEM_HOME _?JAVA_.* JDK_.* LUA_.* PHPRC PHP_INI_.* DOTNET_.* CORECLR_.*",
    # Where traffic goes, and whom it trusts.
    "(?i:.*PROXY.*) GLOBAL_AGENT_.* OPENSSL_.* SSL_.* SSLKEYLOGFILE .*_CA_BUNDLE",
    "CURL_.* WGETRC NETRC",
    # The launcher's own, and the panel's folders and commands.
    "TASK_.* _task_.* CRONLEDGER_.* QL_(DATA_)?DIR dir_.* file_.* cmd_.*",
)
_STEERING = re.compile("|".join(" ".join(_PATTERNS).split()), re.DOTALL)


def steers_a_run(name: str) -> bool:
    return bool(_STEERING.fullmatch(name))


def require_no_steering(before: Iterable[EnvRow], after: Iterable[EnvRow]) -> None:
    """Refuse to add, change, enable, disable, reorder or remove such a row, or to rename one."""
    old, new = _steering_rows(before), _steering_rows(after)
    for name in sorted(old.keys() | new.keys()):
        if old.get(name) != new.get(name):
            raise Refusal("env_name_steers_code", name=name)


def _steering_rows(rows: Iterable[EnvRow]) -> dict[str, list[tuple[str | None, bool]]]:
    found: dict[str, list[tuple[str | None, bool]]] = {}
    for row in rows:
        if row.name and steers_a_run(row.name):
            found.setdefault(row.name, []).append((row.value, row.enabled))
    return found
