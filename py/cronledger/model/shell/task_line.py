"""The grammar of QingLong's `task` command.

task [-l] [-m DURATION] SCRIPT [now | desi VAR [LIST] | conc VAR [LIST]] [-- ARG...]
task [-l] [-m DURATION] SCRIPT-OR-PROGRAM ARG...
"""

import getopt
import re
import shlex

from cronledger.model.errors.catalog import PhrasedError
from cronledger.model.specs import Invocation
from cronledger.model.text import JS_SPACE
from cronledger.model.units.duration import format_duration, parse_duration_ms

SCRIPT_SUFFIXES = (".js", ".mjs", ".py", ".pyc", ".ts", ".sh")
# What only a shell can do. Behind the panel's `task` they have no lasting effect.
SHELL_BUILTINS = """
    . : alias builtin cd command declare eval exec exit export hash let popd pushd read readonly set
    shopt source trap type typeset ulimit umask unset wait
""".split()
_SHELL_KEYWORDS = "! (( [[ { case for function if select time until while".split()

_END_OF_WORD = re.compile(r"[\s;&|]")
_ASSIGNMENT = re.compile(r"[A-Za-z_][A-Za-z0-9_]*=")
_ACCOUNT_RANGE = re.compile(r"(?:[0-9]+|max)(?:[-~_](?:[0-9]+|max))?")

_PLAIN_WORDS = re.compile(r"""[^|&;<>()$`*?\[{\n#~\\'"\t]*""")
# What a shell passes on unchanged but for its quoting. # and ~ act only where a word begins.
# Before Python 3.11.5, (?:...)*+ loses its place when a last round fails. (?>...)*+ does not.
_LITERAL_WORDS = re.compile(
    r"""(?>
        [^|&;<>()$`*?\[{\n\#~\\'"]++
      | (?<![ \t])\# | (?<![ \t=:])~
      | \\[^\n]
      | '[^']*+'
      | "(?>[^"$`\\]|\\[^$`\n])*+"
    )*+""",
    re.VERBOSE,
)


class TaskLineError(PhrasedError):
    """The line could not run. The message never quotes it."""


def is_shell_identifier(name: str) -> bool:
    return name.isascii() and name.isidentifier()


def as_task_line(command: str) -> str:
    """The panel puts `task` in front of anything else."""
    line = command.strip(JS_SPACE)
    return line if is_task_line(line) else f"task {line}"


def is_task_line(line: str) -> bool:
    return line[:5] in ("task", "task ", "task\t")


def begins_with_shell_word(line: str) -> bool:
    """Says whether the first word means nothing, or nothing lasting, with `task` in front."""
    first = _END_OF_WORD.split(line, maxsplit=1)[0]
    is_assignment = _ASSIGNMENT.match(first) is not None
    return is_assignment or first in SHELL_BUILTINS or first in _SHELL_KEYWORDS


def parse_typed_command(command: str, *, has_hooks: bool = False) -> Invocation:
    """`task` is put in front only of a script, or of one plain command. A shell gets the rest."""
    line = command.strip(JS_SPACE)
    words = re.split(r"[\s;&|<>]+", line)
    if is_task_line(line) or (words[0].endswith(SCRIPT_SUFFIXES) and "=" not in words[0]):
        return parse_command(line, has_hooks=has_hooks, as_the_panel=False)
    # The panel's `task` would drop what follows `--`, if the line were ever exported.
    if begins_with_shell_word(line) or "--" in words or parse_command(line).kind == "shell":
        return Invocation("shell", line)
    return parse_command(line, has_hooks=has_hooks)


def parse_command(
    command: str, *, has_hooks: bool = False, as_the_panel: bool = True
) -> Invocation:
    """Hooks need a shell, and so does a line that begins by setting a variable."""
    line = as_task_line(command)
    invocation = parse_task_line(line, as_the_panel=as_the_panel)
    if has_hooks or ("=" in line and _ASSIGNMENT.match(invocation.command)):
        return Invocation("shell", line)
    return invocation


def parse_task_line(line: str, *, as_the_panel: bool = True) -> Invocation:
    """Parse a line that begins with `task`. One that needs a shell is kept whole."""
    if _PLAIN_WORDS.fullmatch(line):
        words = list(filter(None, line.split(" ")))
    else:
        literal = _LITERAL_WORDS.match(line)
        rest = line[literal.end() :] if literal else line
        if rest[:1] in ("'", '"') and rest[0] not in rest[1:]:
            raise TaskLineError("line_quote_open")
        if rest:
            return Invocation("shell", line)
        words = _unquote(line)
    return parse_task_arguments(words[1:], as_the_panel=as_the_panel)


def _unquote(line: str) -> list[str]:
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace, lexer.whitespace_split, lexer.commenters = " \t", True, ""
    return list(lexer)


def drops_words(command: str) -> bool:
    """Says whether the panel's `task` keeps some of the line's words from its script."""
    if "--" not in command and " now " not in command:
        return False
    return parse_command(command) != parse_command(command, as_the_panel=False)


def parse_task_arguments(words: list[str], *, as_the_panel: bool = True) -> Invocation:
    """The panel drops what follows `now`, and what follows `--` if other arguments came before."""
    timeout_ms = None
    if words and words[0].startswith("-"):
        timeout_ms, words = _take_options(words)
    if not words or not words[0]:
        raise TaskLineError("line_names_nothing")

    command, *own = words
    every_word = tuple(own)
    passed_on: tuple[str, ...] = ()
    if "--" in own:
        cut = own.index("--")
        own, passed_on = own[:cut], tuple(own[cut + 1 :])

    mode = own[0] if own else "plain"
    if not command.endswith(SCRIPT_SUFFIXES) or (own and mode not in ("now", "desi", "conc")):
        args = tuple(own) if as_the_panel else every_word
        return Invocation("direct", command, args, timeout_ms=timeout_ms)
    if mode in ("plain", "now"):
        if own[1:] and not as_the_panel:
            passed_on = every_word[1:]
        return Invocation("direct", command, passed_on, mode, timeout_ms=timeout_ms)
    variable, accounts = _accounts(mode, own[1:])
    return Invocation("direct", command, passed_on, mode, variable, accounts, timeout_ms)


def _take_options(words: list[str]) -> tuple[int | None, list[str]]:
    try:
        options, rest = getopt.getopt(words, "lm:")
        # -l only echoes the log, and a limit of 0 is none.
        return parse_duration_ms(dict(options).get("-m", "0")) or None, rest
    except (getopt.GetoptError, ValueError):
        raise TaskLineError("line_options_unknown") from None


def _accounts(mode: str, words: list[str]) -> tuple[str, str | None]:
    if not words or not is_shell_identifier(words[0]):
        raise TaskLineError("line_names_no_variable", mode=mode)
    ranges = " ".join(words[1:]).split()
    if mode == "desi" and not ranges:
        ranges = ["1-max"]
    if not all(map(_ACCOUNT_RANGE.fullmatch, ranges)):
        raise TaskLineError("line_accounts_unreadable", mode=mode)
    return words[0], " ".join(ranges) or None


def format_task_line(invocation: Invocation) -> str:
    """A line that parses to this invocation."""
    if invocation.kind == "shell":
        return invocation.command
    words = ["task"]
    if invocation.timeout_ms:
        words += ["-m", format_duration(invocation.timeout_ms)]
    if invocation.command.startswith("-"):
        words.append("--")
    words.append(invocation.command)
    if invocation.mode != "plain":
        words.append(invocation.mode)
    if invocation.account_variable:
        words += [invocation.account_variable, *(invocation.account_list or "").split()]
    if invocation.args and invocation.command.endswith(SCRIPT_SUFFIXES):
        words.append("--")
    return " ".join(map(_quote, [*words, *invocation.args]))


def _quote(word: str) -> str:
    # shlex would quote every Chinese word.
    return word if word and " " not in word and _PLAIN_WORDS.fullmatch(word) else shlex.quote(word)
