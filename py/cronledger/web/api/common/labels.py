"""The labels of Envs and of tasks are added and removed alike."""

from collections.abc import Callable

from flask import request

from cronledger.web.api.common.shapes import IDS, any_text, fields, list_of, or_null

LABELS = or_null(list_of(any_text))
RELABELLING = fields({"ids": IDS, "labels": list_of(any_text)})


def relabelling(sent: list[str]) -> Callable[[list[str]], list[str]]:
    if request.method == "DELETE":
        return lambda labels: [label for label in labels if label not in sent]
    return lambda labels: labels + [each for each in dict.fromkeys(sent) if each not in labels]
