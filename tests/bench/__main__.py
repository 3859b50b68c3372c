"""`make bench`: what cronledger costs, as ratios to a floor or a peer in the same run.

Exits with 1 if a bar is missed. A part yields (label, figure, the most that it may be). Where a
goal cannot be met without a trick, the last is a Goal: a figure between the goal and its limit is
printed as SHORT, and only one past the limit fails.
"""

import argparse
import compileall
import sys
import tempfile
import time
from pathlib import Path

import cronledger
from tests.bench import (
    adoption,
    api,
    api_logs,
    checkpoints,
    console,
    copying,
    daily,
    launching,
    masking,
    pulling,
    release,
    sandboxing,
    serving,
    starting,
)
from tests.bench.measure import judged
from tests.bench.targets import postgres_rounds, sqlite_rounds

ENGINES = {"sqlite": sqlite_rounds, "postgres": postgres_rounds}
PARTS = {
    "adoption": adoption.bars,
    "release": release.bars,
    "serving": serving.bars,
    "daily": daily.bars,
    "search": daily.search_bars,
    "starting": starting.bars,
    "launching": launching.bars,
    "masking": masking.bars,
    "sandboxing": sandboxing.bars,
    "api": api.bars,
    "logs": api_logs.bars,
    "console": console.bars,
    "copying": copying.bars,
    "checkpoints": checkpoints.bars,
    "pulling": pulling.bars,
}
ONLY_ON = {"copying": "postgres"}


def run_part(part, engine, *arguments):
    """Prints each bar as it comes, and returns those that were not met."""
    began, lines = time.perf_counter(), []
    for bar in PARTS[part](*arguments):
        lines.append(judged(*bar))
        print(f"  {lines[-1]}", flush=True)
    lines = lines or ["MISSED the part measured nothing"]
    print(f"  ({part} took {time.perf_counter() - began:.0f} s)", flush=True)
    return [f"{line} [{part}, {engine}]" for line in lines if not line.startswith("met")]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--engine", choices=ENGINES, action="append")
    parser.add_argument("--part", choices=PARTS, action="append")
    chosen = parser.parse_args()
    unmet = []
    compileall.compile_dir(Path(cronledger.__file__).parent, quiet=1)  # as pip does
    with tempfile.TemporaryDirectory() as scratch:
        for engine in chosen.engine or ENGINES:
            with ENGINES[engine]() as new_round:
                for part in chosen.part or PARTS:
                    if ONLY_ON.get(part, engine) == engine:
                        unmet += run_part(part, engine, new_round, chosen.rounds, Path(scratch))
    print("", *unmet or ["Every bar is met."], sep="\n")
    sys.exit(any(line.startswith("MISSED") for line in unmet))


main()
