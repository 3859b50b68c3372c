"""The user of --run-as."""

import os
import pwd
import shlex
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cronledger.keys.home import Home
from cronledger.model.errors.refusal import Refusal


def account_to_run_as(user: str, home: Home) -> pwd.struct_passwd:
    try:
        account = pwd.getpwnam(user)
    except KeyError:
        raise Refusal("run_as_invalid", user=user) from None
    if os.geteuid() != 0:
        raise Refusal("run_as_needs_root", user=user)
    if account.pw_uid in (0, home.path.stat().st_uid):
        raise Refusal("run_as_can_read_home", user=user)
    return account


def popen_options(account: pwd.struct_passwd) -> dict[str, Any]:
    groups = os.getgrouplist(account.pw_name, account.pw_gid)
    return {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": groups}


def can_call_task(account: pwd.struct_passwd) -> bool:
    """Returns whether the user can run `task`, whose Python may be in a folder closed to others."""
    words = ["sh", "-c", 'test -r "$1" && "$0" -I -c pass', sys.executable, __file__]
    return _succeeds(account, words)


def unwritable_scripts(
    account: pwd.struct_passwd, home: Home, scripts: Path | None
) -> Iterator[str]:
    """Yields a warning if the user cannot write in the scripts folder, as in a panel's.

    A folder in the home has a warning of its own.
    """
    if not scripts or not scripts.is_dir() or scripts.is_relative_to(home.path.absolute()):
        return
    if not _succeeds(account, ["sh", "-c", 'test -w "$0"', str(scripts)]):
        cure = shlex.join(["chown", "-R", account.pw_name, str(scripts)])
        yield (
            f"warning: the user {account.pw_name} cannot write in {scripts}, so your scripts"
            f" cannot save files there. To allow that, run: {cure}"
        )


def _succeeds(account: pwd.struct_passwd, words: list[str]) -> bool:
    options = {"cwd": "/", **popen_options(account)}
    return not subprocess.run(words, capture_output=True, check=False, **options).returncode
