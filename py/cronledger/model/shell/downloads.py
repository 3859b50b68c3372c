"""Whether a text runs what it downloads, as intruders' tasks and hooks do.

It follows names: of the files and variables that hold a download, and of what is then run. It
knows the common forms, and takes time in proportion to the text.
"""

import re

from cronledger.model.shell.downloads_in_code import CodeReader
from cronledger.model.shell.downloads_in_shell import ShellReader

DOWNLOADS_AND_RUNS = "downloads_and_runs"

# Nearly every text is done with at this glance.
_MAY_DOWNLOAD = re.compile("curl|wget|fetch|aria2c|http|urlopen|urlretrieve|request|axios|got")
# To a shell, //bin/sh is a program.
_COMMENT_LINE = re.compile(r"^[ \t]*+(?:#|//(?!\w++/)).*", re.MULTILINE)
_AS_GOOD_AS_A_SPACE = re.compile(r"\$\{IFS\}|(?<=\bsudo) -u \w+")
_BETWEEN_LISTED_WORDS = re.compile(r"""["'],\s*+["']""")


def downloads_and_runs(text: str) -> bool:
    """The text may be a shell's, Python or JavaScript, and each may quote the others."""
    if not _MAY_DOWNLOAD.search(text):
        return False
    text = _COMMENT_LINE.sub("", text.replace("\r\n", "\n")).replace("\\\n", "")
    text = _AS_GOOD_AS_A_SPACE.sub(" ", text)
    code = CodeReader()
    if code.runs_a_download(text):
        return True
    # ["sh", "a"] is read as the line "sh a".
    shell = ShellReader(code.files)
    if shell.runs_a_download(_BETWEEN_LISTED_WORDS.sub(" ", text)):
        return True
    return bool(shell.files) and CodeReader(shell.files).runs_a_download(text)
