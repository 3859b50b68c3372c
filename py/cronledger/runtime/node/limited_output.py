"""Masks a run's output, and keeps it within the limit of its log."""

from collections.abc import Callable

from cronledger.runtime.fail_on.check import OutputCheck
from cronledger.runtime.masking.accounts import without_marks
from cronledger.runtime.masking.masker import Masker
from cronledger.runtime.masking.matcher import Matcher

_LONGEST_END = 1024 * 1024
_END_ON_A_FULL_DISK = 4096


class LimitedOutput:
    """Writes output as it comes. Past the limit, it holds the last part until the run ends."""

    def __init__(self, write: Callable[[bytes], int], most_bytes: int, masker: Masker) -> None:
        self._write_some, self._masker = write, masker
        self._end, self._dropped = bytearray(), 0
        self._end_bytes = min(most_bytes // 2, _LONGEST_END)
        self.room = most_bytes - self._end_bytes - 200  # and a line between the two
        self._why = "the log is over its limit"

    def add(self, data: bytes) -> None:
        """Writes or holds the data. What is held is masked at the end, when most is dropped."""
        if self.room > 0:
            self._write_masked(self._masker.feed(data))
        else:
            self._keep(self._masker.take_held() + data)

    def write_held(self) -> None:
        if self.room > 0:
            self._write_masked(self._masker.flush())

    def masked_end(self) -> bytes:
        """Returns what would be added to the log if the run ended now."""
        self.write_held()
        end, self._end = bytes(self._end) + self._masker.take_held(), bytearray()
        self._keep(self._masker.flush(end))  # a label may be longer than its secret
        gap = f"\n[cronledger: {self._dropped:,} bytes left out: {self._why}]\n"
        return (gap.encode() if self._dropped else b"") + self._end

    def write_end(self) -> None:
        self._write(self.masked_end())
        self._end, self._dropped = bytearray(), 0
        if self.room <= 0:  # what the run left in the background gets no second end
            self._end_bytes = 0

    def run_out_of_disk(self) -> None:
        self.room, self._why = 0, "the disk is nearly full"
        self._end_bytes = min(self._end_bytes, _END_ON_A_FULL_DISK)

    def _write_masked(self, data: bytes) -> None:
        written = self._write(data[: self.room])
        self.room -= written
        self._keep(data[written:])

    def _keep(self, data: bytes) -> None:
        self._end += data
        if (excess := len(self._end) - self._end_bytes) > 0:
            del self._end[:excess]
            self._dropped += excess

    def _write(self, data: bytes) -> int:
        try:
            written = self._write_some(data) if data else 0
        except OSError:
            written = 0
        if written < len(data):
            self.run_out_of_disk()
        return written


class CheckedOutput(LimitedOutput):
    """Also feeds a fail-on check, which needs even what is past the limit masked at once."""

    def __init__(
        self, write: Callable[[bytes], int], most_bytes: int, masker: Masker, check: OutputCheck
    ) -> None:
        super().__init__(write, most_bytes, Masker(Matcher))
        self._first_masker, self._check = masker, check
        masker.marks_accounts = True

    def add(self, data: bytes) -> None:
        if self.room > 0 or self._end_bytes:
            self._pass_on(self._first_masker.feed(data))

    def write_held(self) -> None:
        self._pass_on(self._first_masker.flush())

    def write_end(self) -> None:
        self.write_held()
        super().add(self._check.note.encode())
        super().write_end()

    def _pass_on(self, masked: bytes) -> None:
        self._check.feed(masked)
        super().add(without_marks(masked))
