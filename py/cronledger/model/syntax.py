"""Whether a hook can be read by its interpreter. The interpreter says so, and runs none of it."""

import os
import re
import subprocess
from pathlib import PurePath

from cronledger.model.errors.refusal import Refusal
from cronledger.model.hooks import as_bytes, code_lines, text_digest
from cronledger.model.line_ends import with_line_feeds
from cronledger.model.shell.config_file import start_of_statement

_COMPILE = """
import sys
try: compile(sys.stdin.buffer.read(), "hook", "exec")
except SyntaxError as error: sys.exit("hook: line %d:" % (error.lineno or 1))
"""
# A hook may turn extglob on before it uses it.
_BASH = ["bash", "--norc", "-O", "extglob", "-n"]
_CHECKERS = {
    ".js": ["node", "--input-type=commonjs", "--check"],
    ".py": ["python3", "-I", "-S", "-W", "ignore", "-c", _COMPILE],
}
_LINE = re.compile(rb"(?m)^(?:\w+: line |\[stdin\]:)([0-9]+)(?!: warning|[0-9])")
_PATIENCE_SECONDS, _MOST_REMEMBERED = 20, 5000

_faulty_lines: dict[tuple[str, str], int | None] = {}  # by suffix and digest


def faulty_line(name: str, text: str) -> int | None:
    """Returns the line of a syntax error. The interpreter's own words would quote the text."""
    key = PurePath(name).suffix, text_digest(text)
    if key in _faulty_lines:
        return _faulty_lines[key]
    if len(_faulty_lines) >= _MOST_REMEMBERED:
        _faulty_lines.clear()
    line = _check(_CHECKERS.get(key[0], _BASH), with_line_feeds(text)) if code_lines(text) else None
    _faulty_lines[key] = line
    return line


def require_syntax(name: str, text: str) -> None:
    if line := faulty_line(name, text):
        raise Refusal("hook_syntax_error", name=name, line=line)


def _check(words: list[str], text: str) -> int | None:
    # Without BASH_ENV or NODE_OPTIONS, which would run code.
    variables = {name: os.environ[name] for name in ("PATH", "HOME") if name in os.environ}
    try:
        done = subprocess.run(
            words,
            input=as_bytes(text),
            env=variables,
            capture_output=True,
            timeout=_PATIENCE_SECONDS,
            check=False,
        )
    except (FileNotFoundError, subprocess.TimeoutExpired):  # the node that runs it checks again
        return None
    if not (done.returncode and (found := _LINE.search(done.stderr))):
        return None
    line = min(int(found[1]), text.rstrip("\n").count("\n") + 1)
    # bash pairs an open quote with the next line's, and names the last one that is left over.
    return start_of_statement(text, line) if words is _BASH else line
