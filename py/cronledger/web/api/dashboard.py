"""/dashboard. A task's command and its log's name are only for a caller that may read tasks."""

import os
import sys
import time
from pathlib import Path
from typing import Any

from cronledger.model.log_names import log_file
from cronledger.model.units.instants import local_time
from cronledger.runs.dashboard import MOST_DAYS, Dashboard
from cronledger.store.base import Row
from cronledger.store.policy import may
from cronledger.tasks.read import TaskSummary
from cronledger.tasks.selection import Selection
from cronledger.web.api.common import shapes
from cronledger.web.api.common.routes import Answer, Caller, Routes
from cronledger.web.api.tasks.rows import NO_NAME, command_of, listed, log_folder_of, pid_of

routes = Routes("dashboard.read")

_RANKED, _USUAL_DAYS = 5, 7
_NO_LABEL = "未分类"  # clients know it by the panel's word


@routes.on("GET", "/dashboard/overview")
def overview(caller: Caller) -> Answer:
    found = _dashboard(caller).overview()
    tasks = {key: found[key] for key in ("total", "enabled", "disabled")}
    today = {
        "todayRuns": found["runs"],
        "todaySuccess": found["succeeded"],
        "todayFail": found["failed"],
    }
    return {"data": tasks | today | _averages(found)}


@routes.on("GET", "/dashboard/trend")
def trend(caller: Caller) -> Answer:
    days = shapes.query(optional={"days": _days}).get("days") or _USUAL_DAYS
    return {
        "data": [
            {"date": f"{day:%m-%d}", **{key: row[key] for key in ("total", "success", "fail")}}
            for day, row in _dashboard(caller).by_day(days)
        ]
    }


@routes.on("GET", "/dashboard/top-time")
def longest(caller: Caller) -> Answer:
    return {
        "data": [
            {"rank": rank, "name": _name(row), "avgTime": row["mean_ms"], "maxTime": row["most_ms"]}
            for rank, row in enumerate(_dashboard(caller).by_task("time", _RANKED), 1)
        ]
    }


@routes.on("GET", "/dashboard/top-count")
def most_frequent(caller: Caller) -> Answer:
    return {
        "data": [
            {"rank": rank, "name": _name(row), "runCount": row["runs"], **_averages(row)}
            for rank, row in enumerate(_dashboard(caller).by_task("runs", _RANKED), 1)
        ]
    }


@routes.on("GET", "/dashboard/<any(successes, failures):kind>")
def outcomes(caller: Caller, kind: str) -> Answer:
    figure, key = ("succeeded", "successCount") if kind == "successes" else ("failed", "failCount")
    rows = _dashboard(caller).by_task(figure)
    commands = {number: command_of(task) for number, task in _readable(caller, rows).items()}
    return {
        "data": [
            {
                **_task(row),
                "command": commands.get(row["number"], ""),
                key: row[figure],
                "deleted": bool(row["archived"]),
            }
            for row in rows
        ]
    }


@routes.on("GET", "/dashboard/labels")
def labels(caller: Caller) -> Answer:
    return {
        "data": [
            {"label": row["label"] or _NO_LABEL, "count": row["tasks"], "todayRuns": row["runs"]}
            | _averages(row)
            for row in _dashboard(caller).by_label()
        ]
    }


@routes.on("GET", "/dashboard/runtime")
def runtime(caller: Caller) -> Answer:
    dashboard = _dashboard(caller)
    runs = dashboard.running()
    tasks = _readable(caller, runs)

    def shown(run: Row) -> dict[str, Any]:
        task, started_at_ms = tasks.get(run["number"]), run["started_at_ms"]
        file = log_file(run["run_id"], started_at_ms, caller.zone)
        return {
            "instanceId": run["run_id"],
            **_task(run),
            "pid": pid_of(run["run_id"]),
            "elapsed": max(dashboard.now_ms - started_at_ms, 0) // 1000,
            "logPath": f"{log_folder_of(task)}/{file}" if task else "",
        }

    idle = [
        _task(row) | {"lastRun": local_time(row["started_at_ms"], caller.zone, seconds=False)[5:]}
        for row in dashboard.idle(_RANKED)
    ]
    counts = {"runningCount": len(runs), "queuedCount": dashboard.overview()["queued"]}
    return {"data": counts | {"running": list(map(shown, runs)), "idleTasks": idle}}


@routes.on("GET", "/dashboard/system")
def machine(_: Caller) -> Answer:
    """Describes the node that answers. The heap is this process's memory, now and at its peak."""
    memory, own = _sizes_in("/proc/meminfo"), _sizes_in("/proc/self/status")
    total, free = memory["MemTotal"], memory.get("MemAvailable", memory["MemFree"])
    started_ticks = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[19])
    age = time.clock_gettime(time.CLOCK_BOOTTIME) - started_ticks / os.sysconf("SC_CLK_TCK")
    return {
        "data": {
            "platform": sys.platform,
            "uptime": int(age),
            "memTotal": total,
            "memFree": free,
            "memUsagePercent": f"{100 * (1 - free / total):.1f}",
            "heapUsed": own["VmRSS"] >> 20,
            "heapTotal": own.get("VmHWM", own["VmRSS"]) >> 20,
            "loadAvg": [round(each, 2) for each in os.getloadavg()],
            "cpus": os.cpu_count(),
        }
    }


def _dashboard(caller: Caller) -> Dashboard:
    return Dashboard(caller.actor, caller.zone)


def _days(value: Any, where: shapes.Where) -> int:
    if not 0 <= (days := shapes.number(value or 0, where)) <= MOST_DAYS:
        raise shapes.Misshapen(where, f"must be between 1 and {MOST_DAYS}")
    return days


def _readable(caller: Caller, rows: list[Row]) -> dict[int, TaskSummary]:
    if not (rows and may(caller.actor, "task.read")):
        return {}
    tasks = listed(caller, Selection(numbers=tuple({row["number"] for row in rows})))
    return {task.number: task for task in tasks}


def _name(row: Row) -> str:
    return f"#{row['number']}" if row["name"] == NO_NAME else str(row["name"])


def _task(row: Row) -> dict[str, Any]:
    return {"id": row["number"], "name": _name(row)}


def _averages(row: Row) -> dict[str, Any]:
    rate = f"{100 * row['succeeded'] / row['runs']:.1f}" if row["runs"] else "0"
    return {"successRate": rate, "avgTime": row["mean_ms"]}


def _sizes_in(path: str) -> dict[str, int]:
    """Reads the sizes in a file of /proc, in bytes."""
    lines = (line.split() for line in Path(path).read_text(errors="replace").splitlines())
    return {words[0][:-1]: int(words[1]) * 1024 for words in lines if words[2:] == ["kB"]}
