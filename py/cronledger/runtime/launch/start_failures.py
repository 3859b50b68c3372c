"""Turns whatever kept a process from starting into a reason code and a sentence for a log."""

import traceback
from pathlib import Path

from cronledger.model.errors.refusal import Refusal
from cronledger.runtime.launch.commands import CannotStart


def start_failure_of(error: Exception) -> CannotStart:
    match error:
        case CannotStart():
            return error
        case Refusal():
            return CannotStart(error.code, f"{error.sentence} {error.advice}")
        case OSError(strerror=str(cause)):
            return CannotStart("start_failed", cause)
    # Its text may quote a command or a variable.
    frame = traceback.extract_tb(error.__traceback__)[-1]
    where = f"{type(error).__name__} at {Path(frame.filename).name}:{frame.lineno}"
    return CannotStart("start_failed", f"an unexpected error stopped the start: {where}")
