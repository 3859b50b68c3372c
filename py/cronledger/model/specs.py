"""What a task starts, and when a trigger fires."""

import json
from typing import NamedTuple, Self

from cronledger.model.canonical import canonical_json


class Invocation(NamedTuple):
    """A `task` line, parsed; or with kind `shell`, a line that only a shell can read."""

    kind: str
    command: str
    args: tuple[str, ...] = ()
    mode: str = "plain"
    account_variable: str | None = None
    account_list: str | None = None
    timeout_ms: int | None = None


class TaskSpec(NamedTuple):
    invocation: Invocation
    overlap: str
    before_hook: str | None = None
    after_hook: str | None = None
    work_dir: str | None = None
    log_name: str | None = None

    @property
    def has_hooks(self) -> bool:
        return bool(self.before_hook or self.after_hook)

    def to_json(self) -> str:
        invocation = self.invocation
        return canonical_json(
            {
                "accountList": invocation.account_list,
                "accountVariable": invocation.account_variable,
                "afterHook": self.after_hook,
                "args": invocation.args,
                "beforeHook": self.before_hook,
                "command": invocation.command,
                "kind": invocation.kind,
                "logName": self.log_name,
                "mode": invocation.mode,
                "overlap": self.overlap,
                "timeoutMs": invocation.timeout_ms or None,
                "workDir": self.work_dir,
            }
        )

    @classmethod
    def from_json(cls, text: str) -> Self:
        spec = json.loads(text)
        invocation = Invocation(
            spec["kind"],
            spec["command"],
            tuple(spec["args"]),
            spec["mode"],
            spec["accountVariable"],
            spec["accountList"],
            spec["timeoutMs"],
        )
        return cls(
            invocation,
            spec["overlap"],
            spec["beforeHook"],
            spec["afterHook"],
            spec["workDir"],
            spec["logName"],
        )


class TriggerSpec(NamedTuple):
    kind: str
    expression: str | None = None
    timezone: str | None = None
    misfire_policy: str | None = None

    def to_json(self) -> str:
        return canonical_json(
            {
                "expression": self.expression,
                "kind": self.kind,
                "misfirePolicy": self.misfire_policy,
                "timezone": self.timezone,
            }
        )
