"""Code as Windows editors save it, made fit for bash and for the kernel's `#!`."""

from codecs import BOM_UTF8

SHELL_SUFFIXES = (".sh", ".bash")


def with_line_feeds(text: str) -> str:
    """Mends the line ends. Among line feeds, a lone carriage return is the script's own."""
    return text.removeprefix("\ufeff").replace("\r\n" if "\n" in text else "\r", "\n")


def runnable(name: str, data: bytes) -> bytes:
    """A shell script, or any with a `#!` line, loses its byte order mark and its CRLF.

    One with a NUL stays as it is, since it may carry an archive.
    """
    is_code = name.endswith(SHELL_SUFFIXES) or data.startswith((b"#!", BOM_UTF8 + b"#!"))
    if not is_code or b"\0" in data:
        return data
    return with_line_feeds(data.decode(errors="surrogateescape")).encode(errors="surrogateescape")
