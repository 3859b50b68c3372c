"""What the built-in notify.py and sendNotify.js call. Each answer is a line for the run's log."""

from typing import Any

from cronledger.model.errors.catalog import Listed, Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.notifications.channels import send_message
from cronledger.web.api.common.routes import ANY_TOKEN, Answer, Caller, Routes
from cronledger.web.api.common.shapes import anything, body, fields, list_of, or_null, string, text

routes = Routes(ANY_TOKEN)  # so that a missing scope is said in the Project's language too

_MESSAGE = fields(
    {"title": string, "content": string},
    {
        "needsContent": anything,  # as in the panel, Python sends no bare title, and Node does
        "settings": list_of(text),  # the names of those that the script has given
        "skippedTitles": or_null(string),
        "language": anything,
    },
)


@routes.on("POST", "/qlapi/notify", writes=False)
def notify(caller: Caller) -> Answer:
    sent = body(_MESSAGE)
    language = "zh" if sent.get("language") == "zh" else "en"
    try:
        said = _outcome(caller, sent)
    except Refusal as refusal:
        said = Phrase("message_refused", code=refusal.code, **refusal.said(language)._asdict())
    lines = [said.text(language)]
    if names := sent.get("settings"):
        lines.append(Phrase("message_settings_unused", names=Listed(names)).text(language))
    return {"message": " ".join(lines)}


def _outcome(caller: Caller, sent: dict[str, Any]) -> Phrase:
    title, content = sent["title"], sent["content"]
    if not content and (sent.get("needsContent") or not title):
        return Phrase("message_is_empty")
    if title.strip() in filter(None, map(str.strip, (sent.get("skippedTitles") or "").split("\n"))):
        return Phrase("message_is_skipped")
    if not (count := send_message(caller.actor, title, content)):
        raise Refusal("no_channel")
    return Phrase("message_is_queued", count=count)
