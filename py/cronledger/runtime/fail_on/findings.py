"""What a pattern has found in a run's output, and how the run then ends."""

import hashlib
import signal
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cronledger.model.errors.refusal import Refusal
from cronledger.runtime.fail_on.scanning import MOST_GISTS, Scan
from cronledger.runtime.launch.job import Ending
from cronledger.runtime.masking.remarks import annotated

MATCHED, TOO_SLOW, NOT_APPLIED = "output_matched", "pattern_too_slow", "pattern_not_applied"

_MOST_LINES, _MOST_BYTES = 30, 3500  # the store takes 4,096, and a fault's sentence may follow


@dataclass(frozen=True)
class Findings:
    digest: bytes | None = None  # of the set of gists, if any line matched
    lines: str = ""  # for the message
    note: str = ""  # for the end of the log
    fault: str | None = None  # why not all of the output was matched

    def ending_after(self, ending: Ending) -> Ending:
        if self.digest:
            state = "timed_out" if ending.state == "timed_out" else "failed"
            return Ending(state, MATCHED, ending.exit_code or 0)
        if self.fault and ending.state in ("succeeded", "failed") and not ending.reason:
            return Ending("failed", self.fault, ending.exit_code)
        return ending


def fault_of(scan: Scan) -> str | None:
    return {0: None, -signal.SIGPROF: TOO_SLOW}.get(scan.status, NOT_APPLIED)


def findings_of(scan: Scan, remarks: Mapping[int, str]) -> Findings:
    fault = fault_of(scan)
    said = [f"cronledger: {Refusal(fault)}"] if fault else []
    if not scan.printed:
        return Findings(note="".join(f"\n{line}\n" for line in said), fault=fault)
    gists, excerpts = zip(*(line.split(" ", 1) for line in scan.printed), strict=True)
    # Which of too many lines were seen depends on their order, so all such sets count as one.
    members = sorted(gists) if len(gists) <= MOST_GISTS else []
    first = excerpts[:_MOST_LINES]
    lines = _bounded([annotated(line, remarks) for line in first], len(excerpts))
    note = [
        "",
        "cronledger: these lines match the fail-on pattern:",
        *_bounded(first, len(excerpts)),
    ]
    return Findings(
        digest=hashlib.sha256(" ".join([*members, fault or ""]).encode()).digest(),
        lines="\n".join([*lines, *said]),
        note="\n".join([*note, *said, ""]),
        fault=fault,
    )


def _bounded(lines: Sequence[str], total: int) -> list[str]:
    """Returns the lines that fit, and then a line that says how many more there are."""
    text = "\n".join(lines).replace("\0", " ").encode(errors="replace")
    fitting = text[:_MOST_BYTES].decode(errors="ignore").split("\n")
    if len(text) > _MOST_BYTES and len(fitting) > 1:
        fitting.pop()
    return fitting + [f"… +{total - len(fitting):,}"] * (total > len(fitting))
