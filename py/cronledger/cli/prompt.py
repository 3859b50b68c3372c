"""Asking the person at the terminal."""

import sys

import click

from cronledger.model.refusal import Refusal


def agrees(question: str) -> bool:
    if not sys.stdin.isatty():
        raise Refusal("confirmation_required")
    sys.stdout.flush()
    return click.confirm(question, err=True)


def require_agreement(question: str, *, yes: bool) -> None:
    if not (yes or agrees(question)):
        raise Refusal("declined")
