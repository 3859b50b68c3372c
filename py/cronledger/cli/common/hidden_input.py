"""Reading a secret at the terminal.

getpass leaves the line to the kernel, which drops all past 4,095 bytes and says nothing.
"""

import codecs
import os
import select
import sys
import termios

import click

from cronledger.cli.common.prompt import is_at_a_terminal
from cronledger.model.errors.refusal import Refusal

_LOCAL_MODES, _CONTROL_CHARACTERS = 3, 6  # places in what tcgetattr returns
_PASTE_PAUSE_SECONDS = 0.05


def read_password(prompt: str) -> str:
    """Asks for a password at the terminal, or reads it from a pipe."""
    if is_at_a_terminal():
        return read_hidden(prompt)
    piped = sys.stdin.buffer.read(65536) if sys.stdin else b""
    return piped.decode("utf-8-sig", errors="surrogateescape").rstrip("\r\n")


def read_hidden(prompt: str) -> str:
    """Reads a line of any length, unechoed. A byte that is not UTF-8 becomes a surrogate."""
    terminal = sys.stdin.fileno()
    usual, quiet = termios.tcgetattr(terminal), termios.tcgetattr(terminal)
    quiet[_LOCAL_MODES] &= ~(termios.ICANON | termios.ECHO)
    quiet[_CONTROL_CHARACTERS][termios.VMIN] = 1
    quiet[_CONTROL_CHARACTERS][termios.VTIME] = 0
    termios.tcsetattr(terminal, termios.TCSAFLUSH, quiet)
    try:
        click.echo(f"{prompt}: ", nl=False, err=True)
        line = _edited_line(terminal, usual[_CONTROL_CHARACTERS])
        if _rest_of_paste(terminal).strip():
            raise Refusal("value_has_several_lines")
        return line
    finally:
        termios.tcsetattr(terminal, termios.TCSAFLUSH, usual)
        click.echo(err=True)


def _edited_line(terminal: int, keys: list[bytes]) -> str:
    decoder = codecs.getincrementaldecoder("utf-8")(errors="surrogateescape")
    typed: list[str] = []
    while (byte := os.read(terminal, 1)) not in (b"\n", b"\r"):
        if byte in (b"", keys[termios.VEOF]):
            raise click.Abort
        if byte in (b"\b", keys[termios.VERASE]):
            del typed[-1:]
        elif byte == keys[termios.VKILL]:
            typed.clear()
        elif byte == keys[termios.VWERASE]:
            kept, space, _ = "".join(typed).rstrip().rpartition(" ")
            typed = list(kept + space)
        else:
            typed.extend(decoder.decode(byte))
    return "".join(typed) + decoder.decode(b"", final=True)


def _rest_of_paste(terminal: int) -> bytes:
    """Reads the further lines of a paste, which the shell would otherwise run."""
    rest = b""
    while select.select([terminal], [], [], _PASTE_PAUSE_SECONDS)[0]:
        if not (more := os.read(terminal, 4096)):
            break
        rest += more
    return rest
