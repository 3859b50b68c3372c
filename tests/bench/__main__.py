"""`make bench`: what cronledger costs, as ratios to a floor or a peer in the same run.

Exits with 1 if a bar is missed. Each time is the median of several rounds.
"""

import argparse
import compileall
import sys
import tempfile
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


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--engine", choices=ENGINES, action="append")
    parser.add_argument("--part", choices=PARTS, action="append")
    chosen = parser.parse_args()
    missed = False
    compileall.compile_dir(Path(cronledger.__file__).parent, quiet=1)  # as pip does
    with tempfile.TemporaryDirectory() as scratch:
        for engine in chosen.engine or ENGINES:
            with ENGINES[engine]() as new_round:
                for part in chosen.part or PARTS:
                    for label, figure, most in PARTS[part](new_round, chosen.rounds, Path(scratch)):
                        missed |= figure > most
                        verdict = "MISSED" if figure > most else "met"
                        print(f"  {verdict:6} {label}: {figure:.3g} <= {most}", flush=True)
    sys.exit(missed)


main()
