"""Which notify.py a script gets. The built-in one is the last choice. This may be any Python 3."""

from __future__ import annotations

import os
import sys
from importlib.util import spec_from_file_location

_OURS = os.path.join(os.path.dirname(os.path.dirname(__file__)), "notifiers")


def spec_of_nearest() -> object:
    """Returns the spec of the nearest notify.py above the script, or else of the stand-in."""
    files = []
    if "TASK_SCRIPTS" in os.environ:
        top = os.path.realpath(os.environ["TASK_SCRIPTS"])
        folder = os.path.realpath(os.path.dirname(sys.argv[0]) if sys.argv else "")
        while folder.startswith(top + "/"):
            files.append(folder + "/notify.py")
            folder = os.path.dirname(folder)
        files.append(top + "/notify.py")
    return spec_from_file_location("notify", next(filter(_text_of, files), _OURS + "/stand_in.py"))


def load_into(module: dict[str, object]) -> None:
    """Fills a stand-in, which must not hide a notify.py later on the path, as in `deps`."""
    for folder in sys.path:
        file = os.path.join(folder, "notify.py")
        text = _text_of(file)
        if text and b"task_notify import" not in text:
            module["__file__"] = file
            break
    else:
        file = _OURS + "/notify.py"
        text = _text_of(file)
    # Into the stand-in's own names, since scripts assign to `notify.push_config`.
    exec(compile(text, file, "exec", dont_inherit=True), module)


def _text_of(path: str) -> bytes:
    """Reads a file, or returns b"". A sandbox may see a file that it is not allowed to read."""
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""
