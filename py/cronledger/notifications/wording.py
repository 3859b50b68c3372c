"""What a notification says, in its Project's language. messages.toml has the texts."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote

from cronledger.notifications.causes import cause_in_words, library_in_words
from cronledger.notifications.parts import names_in_words, parts_in, texts_in
from cronledger.notifications.send.delivery import Message
from cronledger.notifications.summary_words import summary_words

_PAGE_OF_HOLDER = {"subscription": "subscriptions/{name}", "task": "task/{name}", "app": "apps"}


def message_for(row: Mapping[str, Any]) -> Message:
    """Words a row of notifications_being_sent."""
    if row["kind"] == "message":
        return Message(row["title"], row["content"])
    entry, words = texts_in("messages.toml")[row["kind"]], words_for(row)
    texts = entry[row["language"]]
    content = texts["with_lines" if row["content"] and "with_lines" in texts else "content"]
    # A row that an older release queued has its detail, and no facts.
    lines = [_filled(content, words) or row["detail"]]
    if missing := json.loads(row.get("missing_library_json") or "{}"):
        lines.append(
            library_in_words(missing, row["language"], has_a_link=bool(row["console_url"]))
        )
    if not row["console_url"]:
        lines.append(_filled(texts.get("command", ""), words))
    lines.append(parts_in(row["language"], "common")["project"].format_map(words))
    if row["console_url"]:
        page = _filled(entry.get("link", ""), words)
        path = quote(f"/p/{row['project_id']}/{page}", safe="/?=&")
        lines.append(row["console_url"].rstrip("/") + path)
    return Message(_filled(texts["title"], words), "\n".join(filter(None, lines)))


def words_for(row: Mapping[str, Any]) -> dict[str, Any]:
    """Collects every word that a text may name."""
    language, detail = row["language"], row["detail"] or ""
    facts = json.loads(row["facts_json"] or "{}")
    on_machine = parts_in(language, "common")["on_machine"].format(machine=detail)
    words = {
        **row,
        "cause": cause_in_words(facts.get("error") or row["reason"], row["exit_code"], language),
        # What is told of a pull begins with its subscription's number.
        "number": re.split("[ :]", detail)[0],
        "on_machine": on_machine if detail else "",
        "given_schedules": "".join(_schedule_lines(facts.get("schedules", {}), language)),
        **_holder_words(detail, language),
        **{name: fact for name, fact in facts.items() if fact is not None},
    }
    if "tasks" in facts:
        words["detail"] = names_in_words(facts["tasks"], facts["count"], language)
    return words | summary_words(facts, language) if "outcomes" in facts else words


def _holder_words(holder: str, language: str) -> dict[str, str]:
    """A holder of grants is such as subscription/3."""
    kind, _, name = holder.partition("/")
    text = parts_in(language, "holders").get(kind)
    return {
        "holder": text.format(name=name) if text else holder,
        "holder_page": _PAGE_OF_HOLDER.get(kind, "").format(name=name),
    }


def _schedule_lines(news: Mapping[str, Any], language: str) -> Iterator[str]:
    for source, text in parts_in(language, "schedules").items():
        if given := news.get(source):
            names = names_in_words(given["scripts"], given["count"], language)
            yield "\n" + text.format(names=names, schedule=given["schedule"])


def _filled(text: str, words: Mapping[str, Any]) -> str:
    """Fills a text. It is empty if a word is lacking, since the rest must still go out."""
    try:
        return text.format_map(words)
    except KeyError:
        return ""
