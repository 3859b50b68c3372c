"""How each page of the console answers when all its fields hold one bad text."""

import re

BAD_TEXTS = ("9" * 30, "../..", "長" * 300, "7")
# A status for each of those. The first line that names a page counts, so a new page needs a line
# only if it reads its query, or if its form takes such text.
_STATUSES = {
    (303, 303, 303, 303): """
        GET:upkeep.home POST:access.account.end_other_sessions
        POST:envs.rows.(disable|enable|remove) POST:scripts.files.edit POST:scripts.hooks.*
        POST:subscriptions.edit.(disable|enable|remove) POST:subscriptions.pulls.(pull|release|stop)
        POST:tasks.read.archive POST:scripts.versions.* POST:.*take_pattern
        POST:runs.(start|dismiss)_missed POST:envs.rows.dismiss_lost POST:envs.history.undo
        POST:scripts.runs.stop POST:scripts.moves.remove
    """,
    (200, 200, 200, 200): "POST:envs.rows.value",
    (200, 400, 200, 200): "GET:scripts.files.(add|upload)",
    (200, 400, 400, 200): "GET:tasks.edit.add GET:scripts.moves.*",
    (303, 400, 303, 303): "POST:notifications.edit",
    (303, 400, 400, 303): "POST:scripts.files.add",
    (409, 400, 400, 409): "POST:scripts.moves.move",  # scripts.files.add has taken those names
    (400, 400, 400, 200): """
        GET:(envs.history|envs.rows|runs|scripts.files|tasks.read).listing GET:ledger.records.audit
        GET:runs.(log|one) GET:scripts.versions.(changes|history) GET:scripts.runs.output
    """,
    (400, 400, 400, 404): """
        GET:scripts.hooks.edit POST:envs.rows.move POST:tasks.edit.bring_back
        GET:scripts.versions.(download|one)
    """,
    (403, 400, 403, 400): "POST:access.account.password",
    (403, 403, 403, 403): "POST:access.account.log_in",
    (404, 400, 400, 404): "GET:scripts.files.(download|edit|one)",
    (404, 404, 404, 303): "POST:tasks.read.(disable|enable|restore|start|stop)",
    (404, 404, 404, 404): """
        GET:subscriptions.pulls.differences POST:subscriptions.pulls.roll_back
        POST:access.apps.(reset|remove) POST:notifications.(test|remove)
        POST:ledger.undo.* POST:scripts.libraries.undo_removal
    """,
    (
        409,
        409,
        409,
        409,
    ): "POST:runs.stop POST:subscriptions.pulls.approve POST:envs.history.restore",
}


def status_for(page, text):
    if "\0" in text:
        return 400
    for statuses, patterns in _STATUSES.items():
        if any(re.fullmatch(each, f"{page.method}:{page.name}") for each in patterns.split()):
            return statuses[BAD_TEXTS.index(text)]
    return 200 if page.method == "GET" else 400
