"""Asking the person at the terminal."""

import sys

import click

from cronledger.model.errors.refusal import Refusal


def is_at_a_terminal() -> bool:
    return sys.stdin is not None and sys.stdin.isatty()


def agrees(question: str) -> bool:
    if not is_at_a_terminal():
        raise Refusal("confirmation_required")
    sys.stdout.flush()
    return click.confirm(question, err=True)


def require_agreement(question: str, *, yes: bool) -> None:
    if not (yes or agrees(question)):
        raise Refusal("declined")
