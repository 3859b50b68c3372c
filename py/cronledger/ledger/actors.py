"""Which task and run an audit event is the act of, and who started that run."""

from collections.abc import Mapping
from typing import Any, TypedDict, cast

from cronledger.model.errors.catalog import Phrase
from cronledger.store.base import Store

_SCHEDULE = "cronledger/serve"  # the starter of a run that nobody asked for


class RunAct(TypedDict):
    """The run that did something. Each field is None if no run did it."""

    by_task: str | None
    by_task_name: str | None
    by_run: int | None
    started_by: str | None
    started_by_run: int | None


def run_act(store: Store, subject: str) -> RunAct:
    found = store.call("run_actor", subject=subject) if subject.startswith("run/") else {}
    return cast(RunAct, {key: found.get(key) for key in RunAct.__annotations__})


def who_did(act: Mapping[str, Any], subject: str) -> Phrase | str:
    """Names a subject for a history. A run is named by its task, number and starter."""
    if subject.startswith("run/0/"):
        return Phrase("act_of_a_script_run")
    if not act["by_run"]:
        return subject
    starter = Phrase("by_schedule") if act["started_by"] == _SCHEDULE else act["started_by"]
    return Phrase("act_of_a_run", task=act["by_task_name"], run=act["by_run"], starter=starter)


def who_is(store: Store, subject: str) -> Phrase | str:
    """Names a subject as `who_did` does, and looks its run up in the store."""
    return who_did(run_act(store, subject), subject)
