"""cronledger, saying on standard error how long each transaction of a batch or a plan took."""

import sys
import time
from contextlib import contextmanager

from cronledger.cli.main import main
from cronledger.store.base import Store

transaction = Store.transaction


@contextmanager
def timed(store, **options):
    started = time.perf_counter()
    with transaction(store, **options):
        yield
    if options.get("begin") in ("begin_batch", "begin_plan"):
        print("writing", time.perf_counter() - started, file=sys.stderr)


Store.transaction = timed
main()
