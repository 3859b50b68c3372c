"""Following a download through Python or JavaScript, a statement at a time."""

import re
from collections.abc import Iterable

_FETCHES = re.compile(
    r"\b(?:urlopen|urlretrieve|fetch|axios|got|request)\("
    r"|\b(?:requests|httpx|axios|got|https?|session|client)(?:['\"]\))?\.(?:get|post)\("
    r"|\.get\(f?['\"`]https?:|\(\[?['\"`](?:curl|wget)\b"
)
_EVALUATES = re.compile(
    r"(?<![\w.])(?:exec|eval|Function)\s*+\(|\b(?:runIn\w{1,12}Context|vm\.Script|_compile)\("
)
_HANDS_TO_EVAL = re.compile(r"\(\s*+eval\s*+\)")
_LOADS = re.compile(
    r"\b(?:require|import|run_path|execfile|fork|system|[Pp]open|run|call|spawn|execSync)"
    r"""\(\[?\s*+(['"][^'"\s]*+['"])"""
)
_SAVES = re.compile(r"\b(?:urlretrieve|write\w{0,10}|createWriteStream|copyfileobj)\(")
# x = …, with … as x, for x in …, x => …, (x) => … and function (x).
_BINDS = re.compile(
    r"(?<![\w.])(\w++)\s*+(?:\+?=(?!=)|[})]\s*+=(?!=))|\b(?:as|for)\s++(\w++)|\bfunction\s*+\((\w++)"
)
_STRING = re.compile(r"""'[^'\n]*+'|"[^"\n]*+\"""")
_NAME = re.compile(r"(?<![\w.])[A-Za-z_]\w*+")
_FILE_NAME = re.compile(r"""(?<=[/'"])[\w.-]++(?=['"])""")
_CONTINUED = re.compile(r"(?<=[(,:])[ \t]*+\n|\n[ \t]*+(?=\.\w)")


class CodeReader:
    def __init__(self, files: Iterable[str] = ()) -> None:
        self.files = set(files)  # that hold a download, without their folders
        self._variables: set[str] = set()

    def runs_a_download(self, text: str) -> bool:
        return any(map(self._runs, re.split("[;\n]", _CONTINUED.sub("", text))))

    def _runs(self, statement: str) -> bool:
        holds_a_download = self._is_fetched(statement)
        if holds_a_download:
            self._follow(statement)
        if holds_a_download and _HANDS_TO_EVAL.search(statement):
            return True
        evaluates = _EVALUATES.search(statement)
        if evaluates and self._is_fetched(statement[evaluates.end() :]):
            return True
        loaded = self._files_in(" ".join(_LOADS.findall(statement)))
        return any(not name.endswith(".json") for name in loaded)

    def _follow(self, statement: str) -> None:
        self._variables.update(map("".join, _BINDS.findall(_STRING.sub("", statement))))
        if _SAVES.search(statement):
            for string in _STRING.findall(statement):
                if "://" not in string and ("/" in string or "." in string):
                    self.files.update(_FILE_NAME.findall(string))

    def _is_fetched(self, code: str) -> bool:
        if _FETCHES.search(code) or self._files_in(code):
            return True
        return not self._variables.isdisjoint(_NAME.findall(_STRING.sub("", code)))

    def _files_in(self, code: str) -> set[str]:
        return self.files.intersection(_FILE_NAME.findall(code))
