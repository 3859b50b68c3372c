"""peer_scheduler.py FOLDER JOBS: how long APScheduler takes to hand out so many due jobs."""

import sqlite3
import sys
import threading
import time
from datetime import UTC, datetime

from apscheduler.executors.base import BaseExecutor
from apscheduler.jobstores.sqlalchemy import SQLAlchemyJobStore
from apscheduler.schedulers.background import BackgroundScheduler
from sqlalchemy import create_engine, event

folder, count = sys.argv[1], int(sys.argv[2])
handed_out, done, filling = [], threading.Event(), True


class Counting(BaseExecutor):
    """Starts nothing, like `serve --admit-only`."""

    def _do_submit_job(self, job, run_times):
        handed_out.append(job.id)
        if len(handed_out) == count:
            done.set()


engine = create_engine(f"sqlite:///{folder}/peer.sqlite")


@event.listens_for(engine, "connect")
def hurry_the_filling(connection: sqlite3.Connection, _):
    if filling:
        connection.execute("pragma synchronous = off")


scheduler = BackgroundScheduler(
    jobstores={"default": SQLAlchemyJobStore(engine=engine)},
    executors={"default": Counting()},
    timezone=UTC,
)
scheduler.start(paused=True)
due = datetime.now(UTC)
for _ in range(count):
    scheduler.add_job("time:time", "cron", hour=due.hour, next_run_time=due)
filling = False
engine.dispose()  # from here on, SQLite's defaults
started = time.perf_counter()
scheduler.resume()
done.wait()
print(time.perf_counter() - started)
