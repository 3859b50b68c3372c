"""The values that a run is given: its Project's Envs, and what config.sh and the hooks set."""

import re
from collections.abc import Iterator, Mapping
from functools import partial

from cronledger.model.environment import Bundle, EnvRow
from cronledger.model.hooks import CONFIG
from cronledger.model.shell.config_file import written_values
from cronledger.runtime.masking.masker import Masker
from cronledger.runtime.masking.matcher import Matcher
from cronledger.runtime.masking.secret_texts import Value

_MOST_MATCHERS, _MOST_KEPT_BYTES = 8, 100_000  # not counting the newest matcher

_Source = tuple[tuple[EnvRow, ...], str, str]  # the rows, config.sh and task_before.sh


class Maskers:
    """Makes a masker for each run. Runs of one version share a matcher, built at its first use."""

    def __init__(self) -> None:
        self._matchers: dict[_Source, Matcher] = {}  # only the thread that writes logs uses them

    def new(self, version: Bundle, hooks: Mapping[str, str], own_hook: str | None = None) -> Masker:
        source = tuple(version.rows), hooks.get(CONFIG, ""), hooks.get("task_before.sh", "")
        masker = Masker(partial(self._matcher_of, source))
        masker.learn(_exported_by(own_hook or ""))
        return masker

    def _matcher_of(self, source: _Source) -> Matcher:
        if not (matcher := self._matchers.pop(source, None)):
            rows, config, hook = source
            # What config.sh sets without exporting is often joined into what it does export.
            settings = [Value(name, text) for name, text in written_values(config)]
            envs = [Value(row.name or "", row.value or "", row.id) for row in rows if row.is_active]
            matcher = Matcher()
            matcher.add([*envs, *settings, *_exported_by(hook)])
        kept = self._matchers
        while len(kept) > _MOST_MATCHERS or sum(m.size for m in kept.values()) > _MOST_KEPT_BYTES:
            del kept[next(iter(kept))]
        kept[source] = matcher
        return matcher


def _exported_by(hook: str) -> Iterator[Value]:
    exported = set(re.findall(r"\w+", " ".join(re.findall(r"\bexport[ \t](.*)", hook))))
    return (Value(name, text) for name, text in written_values(hook) if name in exported)
