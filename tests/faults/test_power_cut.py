"""The home on a loop-mounted ext4, whose disk is copied as it stands, with nothing flushed."""

import os
import random
import signal
import subprocess
from contextlib import suppress

import pytest

from tests.faults.stages import STAGES
from tests.faults.test_kill import until_its_session_has_ended

CUTS_OF_A_STAGE = 4


class Disk:
    def __init__(self, mount, folder):
        self._mount, self.folder, self._image = mount, folder / "disk", folder / "image"
        subprocess.run(["mkfs.ext4", "-q", self._image, "48M"], check=True, capture_output=True)
        self._power_on()

    def _power_on(self):
        # A long commit interval, so that only fsync puts anything on the disk.
        self._mount(self.folder, "-o", "loop,commit=600,noauto_da_alloc", self._image)

    def cut(self, then=lambda: None):
        (self.folder / "never synced").write_text("lost")
        as_it_stands = self._image.read_bytes()
        then()
        subprocess.run(["umount", self.folder], check=True)
        self._image.unlink()
        self._image.write_bytes(as_it_stands)
        self._power_on()
        assert not (self.folder / "never synced").exists()


@pytest.fixture
def disk(journey, mount):
    disk = Disk(mount, journey.cli.folder)
    journey.cli.move_home(disk.folder / "home")
    return disk


def test_what_was_reported_done_is_there(journey, disk):
    def files():
        return {path: path.read_bytes() for path in journey.cli.home.rglob("*") if path.is_file()}

    for stage in STAGES:
        journey.prepare(stage)
        journey.complete(stage)
        done = (journey.state(), files())
        disk.cut()
        assert (journey.state(), files()) == done
    assert journey.cli.ok("env", "get", "COOKIE") == "new\n"


@pytest.mark.parametrize("stage", STAGES[1:])
def test_a_cut_in_the_middle(journey, disk, stage):
    before, after, seconds = journey.rehearse(stage)
    chance = random.Random(stage)
    for _ in range(CUTS_OF_A_STAGE):
        os.sync()
        child = journey.start(stage)
        child.join(chance.uniform(0, seconds))
        if child.is_alive():
            os.kill(child.pid, signal.SIGSTOP)
            with suppress(ChildProcessError):
                os.waitid(os.P_PID, child.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        disk.cut(then=lambda child=child: (child.kill(), child.join()))
        if journey.cli.engine == "postgres":
            until_its_session_has_ended(journey.cli)
        journey.check(stage, before, after)
        journey.restore()
