"""The answer to a page that follows a growing log."""

from pathlib import Path

from flask import Response, jsonify

from cronledger.runs.logs import PIECE_BYTES, piece_of
from cronledger.web.console.common.display import log_text
from cronledger.web.console.common.forms import number
from cronledger.web.console.common.request_context import RequestContext

_MOST_BEHIND = 16 * PIECE_BYTES


def next_piece(context: RequestContext, path: Path | None, *, is_live: bool) -> Response:
    """Answers with the log from `start` on, or with its end if the reader is far behind."""
    start = number("start") or 0
    if not (path and path.exists()):
        return jsonify(text="", openLine="", start=start, end=start, isBehind=False, isLive=is_live)
    size = path.stat().st_size
    piece = piece_of(path, start if 0 <= size - start <= _MOST_BEHIND else None, is_growing=is_live)
    return jsonify(
        text=log_text(context.with_remarks(piece.text)),
        openLine=log_text(context.with_remarks(piece.open_line)),
        start=piece.start,
        end=piece.end,
        isBehind=piece.has_more,
        isLive=is_live,
    )
