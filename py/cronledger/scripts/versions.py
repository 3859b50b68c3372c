"""Reading a script's versions, comparing them, and bringing one back."""

import difflib
from collections.abc import Iterator
from contextlib import suppress
from typing import TypedDict, cast

from cronledger.model.errors.refusal import Refusal
from cronledger.model.folder import Parts
from cronledger.model.scripts import blob_id
from cronledger.scripts.files import Scripts
from cronledger.store.base import EVERY_ROW, Row
from cronledger.store.policy import Actor, authorize, may

_COMPARED_LINES = 20_000  # difflib can take the square of it


class Version(TypedDict):
    path: str
    version: int
    origin: str
    size: int | None
    digest: str | None  # git's
    written_at_ms: int
    kept_by: str
    kept_at_ms: int
    is_current: bool  # whether the file is so now


class Edit(TypedDict):
    path: str
    subscription: int
    state: str  # kept, outdated, released or replaced
    version: int | None
    upstream_version: int | None
    is_gone_upstream: bool
    changed_at_ms: int


def history(
    scripts: Scripts, parts: Parts, before: int | None = None, most: int = EVERY_ROW
) -> list[Version]:
    """Lists a script's versions, newest first."""
    if not parts:
        raise Refusal("path_invalid")
    before = min(before or EVERY_ROW, EVERY_ROW)
    rows = _rows(scripts, "script_versions", path="/".join(parts), before=before, most=most)
    digest = _digest_on_disk(scripts, parts)
    if not rows and before == EVERY_ROW and digest is None:
        raise Refusal("path_unknown")
    return [_version(row, digest) for row in rows]


def newest_versions(scripts: Scripts, skipped: int = 0, most: int = EVERY_ROW) -> list[Version]:
    """Lists the newest version of each script, whether or not its file is still there."""
    rows = _rows(scripts, "newest_script_versions", skipped=skipped, most=most)
    return [_version(row, _digest_on_disk(scripts, row["path"].split("/"))) for row in rows]


def text_of(scripts: Scripts, parts: Parts, version: int | None) -> bytes | None:
    """Returns a version's text, or the file's if no version is named. A removal gives None."""
    if version is None:
        return scripts.read(parts)
    path, before = "/".join(parts), min(version + 1, EVERY_ROW)
    rows = _rows(scripts, "script_versions", path=path, before=before, most=1)
    if not rows or rows[0]["version"] != version:
        raise Refusal("script_version_unknown", path=path, version=version)
    if rows[0]["digest"] is None:
        return None
    if (data := scripts.recorder.texts.read(rows[0]["digest"])) is None:
        raise Refusal("script_version_not_here", path=path)
    return data


def required_text(scripts: Scripts, parts: Parts, version: int) -> bytes:
    if (data := text_of(scripts, parts, version)) is None:
        raise Refusal("script_version_is_a_removal", path="/".join(parts), version=version)
    return data


def restore(scripts: Scripts, parts: Parts, version: int) -> bool:
    """Saves an old text as a new version. Returns whether the file was different."""
    data = required_text(scripts, parts, version)
    is_different = scripts.read(parts) != data
    if is_different:
        scripts.write(parts, data, is_exact=True)
    return is_different


def version_before(scripts: Scripts, parts: Parts) -> int:
    """Finds the newest version whose text is not the file's."""
    for each in history(scripts, parts):
        if each["digest"] and not each["is_current"]:
            return each["version"]
    raise Refusal("script_has_no_other_version", path="/".join(parts))


def differences(scripts: Scripts, parts: Parts, old: int, new: int | None) -> list[str]:
    """Returns the lines of a unified diff. With no `new`, it compares with the file."""
    path = "/".join(parts)
    before, after = (text_of(scripts, parts, each) or b"" for each in (old, new))
    names = f"{path}@{old}", f"{path}@{new}" if new else path
    if before != after and (b"\0" in before or b"\0" in after):
        return [f"Binary files {names[0]} and {names[1]} differ"]
    sides = [list(_lines(data)) for data in (before, after)]
    if max(map(len, sides)) > _COMPARED_LINES:
        raise Refusal("script_too_long_to_compare", path=path)
    text = "".join(difflib.unified_diff(sides[0], sides[1], *names))
    return text.split("\n")[:-1]


def edits(actor: Actor, subscription_id: int | None = None) -> list[Edit]:
    """Lists the edits of pulled files, with those that ask for a choice first."""
    authorize(actor, "script.read")
    asked = {"project_id": actor.project_id, "subscription_id": subscription_id, "path": None}
    return list(map(_edit, actor.store.rows("script_edit_overview", **asked)))


def edit_of(scripts: Scripts, parts: Parts) -> Edit | None:
    rows = _rows(scripts, "script_edit_overview", path="/".join(parts), subscription_id=None)
    return _edit(rows[0]) if rows else None


def _rows(scripts: Scripts, query: str, **asked: object) -> list[Row]:
    actor = scripts.actor
    authorize(actor, "script.read", str(asked.get("path") or ""))
    if may(actor, "script.write"):
        scripts.recorder.carry_over()
    return list(actor.store.rows(query, project_id=actor.project_id, **asked))


def _digest_on_disk(scripts: Scripts, parts: Parts) -> str | None:
    """Returns the file's digest. It is empty for what cannot be read, such as a link."""
    with suppress(Refusal):
        data = scripts.read(parts)
        return None if data is None else blob_id(data)
    return ""


def _version(row: Row, digest_on_disk: str | None) -> Version:
    return cast(Version, row | {"is_current": row["digest"] == digest_on_disk})


def _edit(row: Row) -> Edit:
    return cast(Edit, row | {"is_gone_upstream": bool(row["is_gone_upstream"])})


def _lines(data: bytes) -> Iterator[str]:
    *whole, rest = data.decode(errors="backslashreplace").split("\n")
    yield from (f"{line}\n" for line in whole)
    if rest:
        yield f"{rest}\n\\ No newline at end of file\n"
