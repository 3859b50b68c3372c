"""A file as an answer."""

from io import BytesIO

from flask import Response, send_file

from cronledger.model.text import printable


def download(name: str, data: bytes) -> Response:
    name = printable(name.rpartition("/")[2]) or "download"
    return send_file(
        BytesIO(data), "application/octet-stream", as_attachment=True, download_name=name
    )
