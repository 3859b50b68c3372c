"""Every English text that the console may show."""

import ast
from pathlib import Path

from jinja2 import Environment, nodes

from cronledger.web.console.common import words

CONSOLE = Path(words.__file__).parents[1]


def english_texts():
    return list(dict.fromkeys([*_in_words(), *_in_python(), *_in_templates()]))


def _in_words():
    yield from (word for word, _mark in words.STATES.values())
    others = (name for name in vars(words) if name.isupper())
    tables = [getattr(words, name) for name in others if name not in ("STATES", "CHOICES")]
    for table in (*tables, *words.CHOICES.values()):
        yield from table.values()


def _key(function, arguments):
    """Of two forms, the plural."""
    return arguments[{"_": 0, "_n": 1}[function]] if function in ("_", "_n") else None


def _in_python():
    for path in sorted(CONSOLE.rglob("*.py")):
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Name):
                key = _key(node.func.id, node.args)
                if isinstance(key, ast.Constant):
                    yield key.value


def _in_templates():
    for path in sorted(CONSOLE.rglob("*.html")):
        for call in Environment().parse(path.read_text("utf-8")).find_all(nodes.Call):
            if isinstance(call.node, nodes.Name):
                key = _key(call.node.name, call.args)
                if isinstance(key, nodes.Const):
                    yield key.value
