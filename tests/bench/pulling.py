"""What a pull costs, beside `git clone --depth 1` of the same repository on loopback."""

import random
import subprocess
import time
from statistics import median

from tests.bench.measure import measure
from tests.support.git_host import hosting, script

SIZES = (300, 3000)


def scripts(count):
    """Each has 8 KiB of its own, as a short real one has."""
    chance = random.Random(count)
    return {
        f"group{number % 10}/job{number}.py": script(f"{number % 60} {number % 24} * * *", number)
        + f"# {chance.randbytes(4096).hex()}\n"
        for number in range(count)
    }


def clone_seconds(url, folder):
    began = time.perf_counter()
    subprocess.run(["git", "clone", "--quiet", "--depth", "1", url, folder], check=True)
    return time.perf_counter() - began


def bars(new_round, rounds, scratch):
    for count in SIZES:
        costs = []
        for _ in range(rounds if count == SIZES[0] else 1):
            with new_round() as targets, hosting(targets.folder / "host") as host:
                url = host.repository("a/b.git", scripts(count)).url
                (folder := targets.folder / "scripts").mkdir()
                store = (*targets.store("pulling"), "--scripts", folder)
                measure(*store, "init")
                measure(*store, "subscription", "add", url)
                clone = clone_seconds(url, targets.folder / "clone")
                subprocess.run(["sync"], check=True)  # or the pull would pay for the clone's files
                first, again = (measure(*store, "subscription", "pull", 1) for _ in range(2))
                assert len(list(folder.rglob("*.py"))) == count
                costs.append((clone, first.seconds, again.seconds, first.peak_mib))
        clone, first, again, peak_mib = map(median, zip(*costs, strict=True))
        print(f"\n{targets.engine}, pulling {count:,} scripts")
        print(f"  clone {clone:.2f} s, first {first:.2f} s, unchanged {again:.2f} s")
        print(f"  peak of the first: {peak_mib:.0f} MiB")
        allowed = 5 * clone + 1
        yield "first pull / (5 clones + 1 s)", first / allowed, 1
        yield "unchanged pull / (5 clones + 1 s)", again / allowed, 0.5
