"""Adding and editing a task, and bringing an old revision back."""

from typing import Any

from flask import Response, request

from cronledger.model.errors.refusal import Refusal
from cronledger.model.folder import parts_of
from cronledger.runtime.fail_on.patterns import SUGGESTED
from cronledger.scripts.files import scripts_of
from cronledger.tasks import history
from cronledger.tasks.drafts import blank_fields, coming_instants, fields_for_script
from cronledger.tasks.edit import Changes, add_task, edit_task, new_task_id
from cronledger.tasks.read import one_task
from cronledger.web.console.common import pages
from cronledger.web.console.common.forms import Form, lines_of, number
from cronledger.web.console.common.language import _
from cronledger.web.console.common.request_context import RequestContext, done, render, url
from cronledger.web.console.ledger.undo import undo_of_tasks

_FIELDS = {
    "task_name_is_ambiguous": "follows",
    "task_name": "name",
    "command_": "command",
    "schedule_": "schedules",
    "timezone_": "timezone",
    "label": "labels",
    "retries_": "retries",
    "retry_delay_": "retry_delay",
    **dict.fromkeys(("chain_", "task_unknown"), "follows"),
    "pattern_": "fail_on",
}


def _changes(form: Form, texts: dict[str, str], after_revision: int | None = None) -> Changes:
    given: dict[str, Any] = {name: text.strip() for name, text in texts.items()}
    for name in given.keys() & {"name", "command", "timezone"}:
        form.required(name)
    for name in given.keys() & {"pinned", "notify"}:
        given[name] = bool(given[name])
    if "schedules" in given:
        given["schedules"] = lines_of(given["schedules"]) or ("@once",)
    if "labels" in given:
        given["listed_labels"] = lines_of(given.pop("labels"))
    return Changes(**given, after_revision=after_revision)


def _preview(context: RequestContext, schedules: str, timezone: str) -> dict[str, object]:
    try:
        zone, instants = coming_instants(
            lines_of(schedules), timezone.strip() or context.zone.key, context.now_ms
        )
    except Refusal as refusal:
        return {"preview": {"refusal": refusal}}
    return {"preview": {"refusal": None, "zone": zone, "instants": instants}}


@pages.show("/schedule", "task.read")
def preview(context: RequestContext) -> Response:
    asked = request.args.get("schedules", ""), request.args.get("timezone", "")
    return render("tasks/schedule_preview", **_preview(context, *asked))


@pages.form("/tasks/new", "task.add")
def add(context: RequestContext) -> Response:
    fields = blank_fields(context.zone.key)
    if script := request.args.get("script"):
        fields |= fields_for_script(
            scripts_of(context.actor, context.node_context), parts_of(script)
        )
    form = Form(fields)
    if form.is_sent:
        with form.showing_refusals(_FIELDS):
            changes = _changes(form, {name: form[name] for name in fields})
            task_id = add_task(context.actor, new_task_id(), changes)
            task = one_task(context.actor, task_id).handle
            undo = undo_of_tasks(history.revisions_of(context.actor, task_id)[0].event_id)
            return done(_("The task is added."), url("tasks.read.one", task=task), undo)
    return form.render(
        "tasks/task_form", task=None, **_preview(context, form["schedules"], form["timezone"])
    )


@pages.form("/task/<task>/edit", "task.edit")
def edit(context: RequestContext, task: str) -> Response:
    head = history.revisions_of(context.actor, task)[-1]
    saved = {name: head.fields[name] for name in blank_fields("")}
    form = Form(saved | {"timezone": saved["timezone"] or context.zone.key})
    if form.is_sent:
        with form.showing_refusals(_FIELDS):
            form.require_no_edit_between()
            event_id = edit_task(context.actor, task, _changes(form, form.changed, head.revision))
            text = _("Saved.") if event_id else _("Nothing was different.")
            return done(text, url("tasks.read.one", task=task), undo_of_tasks(event_id))
    return form.render(
        "tasks/task_form", task=task, **_preview(context, form["schedules"], form["timezone"])
    )


@pages.act("/task/<task>/suggested-pattern", "task.edit")
def take_pattern(context: RequestContext, task: str) -> Response:
    event_id = edit_task(context.actor, task, Changes(fail_on=SUGGESTED))
    return done(_("Saved."), undo=undo_of_tasks(event_id))


@pages.act("/task/<task>/revisions/bring-back", "task.edit")
def bring_back(context: RequestContext, task: str) -> Response:
    revision, after = number("revision") or 0, number("after") or 0
    if not (event_id := history.bring_back(context.actor, task, revision, after)):
        return done(_("Nothing was different."))
    return done(_("Revision {revision} is back.", revision=revision), undo=undo_of_tasks(event_id))
