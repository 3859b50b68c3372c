"""Following a download through a shell's text, a command at a time."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import dropwhile, pairwise

_DEEPEST_QUOTING = 3
_LONGEST_NAME = 255

# shlex gives up on a quote that is never closed, and these texts may not be a shell's at all.
_TOKEN = re.compile(
    r"""(?P<comment>\#[^\n]*+)
      | (?P<ignored>\d?>&\d|2>>?[ \t]*+[^\s;&|()]++)
      | (?P<redirection>[1&]?>>?\|?|<(?!\()<{0,2})
      | (?P<pipe>\|(?!\|)&?\s*+)
      | (?P<end>\|\||[;&\n()])
      | (?P<word>(?>
            [$<]\((?>[^()]|\([^()]*+\))*+\) | `[^`]*+` | '[^'\n]*+' | "(?>[^"\\\n]|\\.)*+"
          | \\. | [^\s;&|()<>]
        )++)""",
    re.VERBOSE,
)
_QUOTED = re.compile(r"""\\.|'([^']*+)'|"((?>[^"\\]|\\.)*+)"|\$\(([^()]*+)\)|`([^`]*+)`""")
_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*+)=(.*)", re.DOTALL)
# What stands before a program: an option, a duration, a variable, a keyword or a wrapper.
_PREFIX = re.compile(
    r"-.*|\d+[smh]?|\w+=.*|[{!]|if|then|elif|else|while|until|do|export|local|readonly|declare"
    r"|(?:\S*/)?(?:task|sudo|env|busybox|nohup|setsid|exec|command|time|timeout|nice|xargs|npx)",
    re.DOTALL,
)
_DOWNLOADERS = {"curl", "wget", "fetch", "aria2c"}
_INTERPRETER = re.compile(
    r"(?:ba|da|z|k|a|fi)?sh|python[0-9.]*|node(?:js)?|ts-node|tsx|deno|bun|perl|ruby|php|lua"
    r"|eval|source|\."
)
_COPIERS = {"cp", "mv", "ln", "install", "tee"}
_UNPACKERS = {"gunzip", "gzip", "bunzip2", "bzip2", "unxz", "xz"}
_OUTPUT_OPTION = re.compile(r"(?:--output(?:-document)?|--?out|-[A-Za-z]*?[oO]|of(?==))=?(.*)")
_SUBSTITUTION = re.compile(r"[$<]\(|`")
_STANDARD_STREAMS = {"", "-", "null", "stdin", "stdout", "stderr"}


@dataclass
class _Command:
    is_piped_to: bool = False
    words: list[str] = field(default_factory=list)
    inputs: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)


def _commands(text: str) -> Iterator[_Command]:
    command = _Command()
    next_word_joins = command.words
    for token in _TOKEN.finditer(text):
        if token.lastgroup == "word":
            next_word_joins.append(token[0])
            next_word_joins = command.words
        elif token.lastgroup == "redirection":
            next_word_joins = command.inputs if "<" in token[0] else command.outputs
        elif token.lastgroup in ("pipe", "end") and (command.words or command.outputs):
            yield command
            command = _Command(is_piped_to=token.lastgroup == "pipe")
            next_word_joins = command.words
        elif token.lastgroup == "pipe":  # after a subshell
            command.is_piped_to = True
    yield command


def _bare(word: str) -> str:
    return re.sub(r"""["'{}\\]""", "", word)


class ShellReader:
    def __init__(self, files: Iterable[str] = ()) -> None:
        self.files = set(files)  # that hold a download, without their folders
        self._variables: set[str] = set()  # that hold one, each with its $
        self._file_of_variable: dict[str, str] = {}

    def runs_a_download(self, text: str, depth: int = 0) -> bool:
        prints_a_download = False
        for command in _commands(text):
            if depth < _DEEPEST_QUOTING and any(
                self.runs_a_download(inner, depth + 1) for inner in _quoted_in(command.words)
            ):
                return True
            self._note_assignments(command.words)
            is_fed = command.is_piped_to and prints_a_download
            is_fed = is_fed or any(map(self._holds_a_download, command.inputs))
            words = list(dropwhile(_PREFIX.fullmatch, command.words))
            if words and self._runs(words, is_fed=is_fed, by_task="task" in command.words):
                return True
            prints_a_download = bool(words) and self._follow(words, is_fed=is_fed)
            if prints_a_download:
                self._note_files(command.outputs)
        return False

    def _runs(self, words: list[str], *, is_fed: bool, by_task: bool) -> bool:
        program, *arguments = words
        if not _INTERPRETER.fullmatch(self._name(program)):
            # In code, a quoted path is a file that is opened, and not a program.
            is_a_path = "$" in program or ("/" in program and program[0] not in "'\"")
            return (is_a_path or by_task) and self._is_a_download(program)
        operands = (word for word in arguments if word[0] != "-" and word != "run")
        script = next(operands, "")
        if self._is_a_download(script):
            return True
        # A script of the owner's own reads its input as data.
        reads_code = self._name(script) in _STANDARD_STREAMS or not {"-s", "-"}.isdisjoint(words)
        return is_fed and (
            reads_code or bool(re.search(r"\b(?:exec|eval|(?:ba)?sh$)", _bare(script)))
        )

    def _follow(self, words: list[str], *, is_fed: bool) -> bool:
        """Note the files that the command fills from a download. Says whether it handles one."""
        program, arguments = self._name(words[0]), list(map(_bare, words[1:]))
        for place, name in enumerate(map(self._name, words)):
            # Any program may wrap one, but `git fetch` is none.
            if name in _DOWNLOADERS and (place == 0 or name != "fetch"):
                self._note_files(_saved_by(name, arguments[place:]))
                return True
        if not (is_fed or any(map(self._holds_a_download, words[1:]))):
            return False
        if program in _COPIERS:
            self._note_files(arguments[-1:])
        elif program in _UNPACKERS:
            self._note_files(word.rpartition(".")[0] for word in arguments)
        else:
            self._note_files(_named_outputs(arguments))
        return True

    def _note_assignments(self, words: list[str]) -> None:
        for assignment in filter(None, map(_ASSIGNMENT.fullmatch, words)):
            variable, value = f"${assignment[1]}", assignment[2]
            if _SUBSTITUTION.search(value):
                if self._holds_a_download(value):
                    self._variables.add(variable)
            else:
                self._file_of_variable[variable] = self._name(value)

    def _note_files(self, words: Iterable[str]) -> None:
        self.files.update(set(map(self._name, words)) - _STANDARD_STREAMS)

    def _name(self, word: str) -> str:
        """A file's name without its folder, or a URL's without its query."""
        name = _bare(word).partition("?")[0].rpartition("/")[2][:_LONGEST_NAME]
        return self._file_of_variable.get(name) or name

    def _is_a_download(self, word: str) -> bool:
        """Says whether the whole word is a download. One inside a word is only data."""
        if _SUBSTITUTION.match(_bare(word)):
            return self._holds_a_download(word)
        return self._name(word) in self.files or _bare(word) in self._variables

    def _holds_a_download(self, word: str) -> bool:
        if not _SUBSTITUTION.search(word):
            if self._name(word.removeprefix("if=")) in self.files:
                return True
            return not self._variables.isdisjoint(re.findall(r"\$\w+", _bare(word)))
        names = set(map(self._name, re.findall(r"\$?[\w.-]+", _bare(word))))
        return any(names & known for known in (_DOWNLOADERS, self.files, self._variables))


def _quoted_in(words: list[str]) -> Iterator[str]:
    """Yields the quoted texts that may be command lines of their own, as after `sh -c`."""
    for word in words:
        for inner in map("".join, _QUOTED.findall(word)):
            is_a_message = words[0] in ("echo", "printf") and inner.startswith(("/", "./"))
            if is_a_message or inner.startswith(("$", "`")):
                yield f"echo {inner}"  # its first word is no program
            elif " " in inner:
                yield inner.replace('\\"', '"')


def _named_outputs(arguments: list[str]) -> list[str]:
    options = (
        (_OUTPUT_OPTION.fullmatch(word), after) for word, after in pairwise([*arguments, ""])
    )
    return [option[1] or after for option, after in options if option]


def _saved_by(downloader: str, arguments: list[str]) -> list[str]:
    """curl's -O takes no name, and wget's -o names a log: both then save under the URL's."""
    letters = "".join(word for word in arguments if re.fullmatch("-[A-Za-z]+", word))
    named = _named_outputs(arguments)
    if downloader == "curl":
        has_long_option = "--remote-name" in arguments or "--remote-name-all" in arguments
        keeps_the_name = "O" in letters or has_long_option
    else:
        keeps_the_name = not named or ("o" in letters and "O" not in letters)
    if not keeps_the_name:
        return named
    return named + [word for word in arguments if not word.startswith("-")]
