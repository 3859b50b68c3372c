"""Every Python that a task starts loads this. Only the first acts on each TASK_ variable.

That may be any Python 3, without cronledger, and it should start quickly: import little.
"""

import builtins
import os
import sys

_LONGEST_VARIABLE = 131071


def _set(name: bytes, value: bytes) -> None:
    os.environb[name] = value
    if len(name) + len(value) >= _LONGEST_VARIABLE:
        os.unsetenv(name)  # os.environ keeps it, and child processes can still be started


def _receive_long_variables(path: str) -> None:
    with open(path, "rb") as file:
        for entry in file.read().split(b"\0")[:-1]:
            name, _, value = entry.partition(b"=")
            if name not in os.environb:
                _set(name, value)


def _add_libraries(folder: str, built_for: str) -> None:
    """Puts the libraries before the system's packages, except in a venv or another version."""
    version, _, prefix = built_for.partition(" ")
    is_a_venv = sys.prefix != getattr(sys, "real_prefix", sys.base_prefix)
    if built_for and (
        version != "{}.{}".format(*sys.version_info)
        or (is_a_venv and os.path.realpath(sys.prefix) != os.path.realpath(prefix))
    ):
        __import__("atexit").register(_tell_whose_module_is_missing)
        return
    given = os.environ.get("PYTHONPATH", "").split(":")
    of_the_system = [path for path in sys.path if path.endswith("-packages") and path not in given]
    sys.path.insert(sys.path.index(of_the_system[0]) if of_the_system else len(sys.path), folder)


def _tell_whose_module_is_missing() -> None:
    """Explains a missing module at exit. The node knows this line, and then offers no library."""
    if isinstance(getattr(sys, "last_value", None), ModuleNotFoundError):
        advice = f"Install what it lacks with `{sys.executable} -m pip`."
        print("task: this Python has its own packages, not the libraries.", advice, file=sys.stderr)


def _leave(status: int) -> None:
    """Ends the process. SystemExit would be a fatal error this early."""
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(status)


def _run_hook(path: str) -> None:
    hook = sys.modules["task_before"] = type(sys)("task_before")
    hook.__file__ = os.environ["file_task_before_py"]  # noqa: SIM112
    if "TASK_SCRIPT" in os.environ:  # outside of a sandbox it runs without the script
        sys.argv[:1] = [os.environ.pop("TASK_SCRIPT")]
    try:
        with open(path, "rb") as file:
            exec(file.read(), vars(hook))  # compile() would first build every class of `ast`
    except SystemExit as asked:
        if isinstance(asked.code, str):
            print(asked.code, file=sys.stderr)
        _leave(asked.code if isinstance(asked.code, int) else int(asked.code is not None))
    except Exception as error:
        print("task: task_before.py failed:", file=sys.stderr)
        sys.excepthook(type(error), error, error.__traceback__)


def _choose_accounts(mode: str, name: str, *ranges: str) -> None:
    value = os.environb.get(name.encode())
    accounts = value.split(b"&") if value else []
    numbers = []
    for text in ranges:
        first, last = map(int, text.replace("max", str(len(accounts))).split("-"))
        within = range(max(min(first, last), 1), min(max(first, last), len(accounts)) + 1)
        numbers += list(within if first <= last else reversed(within))
    if not numbers:
        print(f"task: {name} has no such account", file=sys.stderr)
        _leave(0 if mode == "conc" else 1)  # a hook may leave out one of several
    _set(name.encode(), b"&".join(accounts[number - 1] for number in dict.fromkeys(numbers)))


def _note_asks(path: str) -> None:
    """Records which variables the script reads, so that the owner sees what it uses and lacks."""
    try:
        if not os.readlink(path).startswith("/memfd:TASK_ASKED"):
            return
    except OSError:  # its parent has closed it
        return
    noted, listed = set(), set()  # to copy all of them is to ask for none

    class Noting(type(os.environ)):  # type: ignore[misc]
        def __getitem__(self, name: str) -> str:
            if name in listed:
                listed.discard(name)
            elif name not in noted:
                noted.add(name)
                _append(path, name)
            return super().__getitem__(name)  # type: ignore[no-any-return]

        def __iter__(self) -> object:
            listed.update(super().__iter__())
            return super().__iter__()

    os.environ.__class__ = Noting


def _append(path: str, name: str) -> None:
    try:
        if os.readlink(path).startswith("/memfd:TASK_ASKED"):  # the script may have closed it
            with open(path, "ab", buffering=0) as file:
                file.write(os.fsencode(name) + b"\0")
    except (OSError, TypeError, ValueError):
        return


def _name_the_user() -> None:
    """Makes getpwuid know the sandbox's user id, which may have no line in /etc/passwd."""
    import pwd

    user, look_up = os.getuid(), pwd.getpwuid
    fields = (os.environ["USER"], "x", user, os.getgid(), "", os.environ["HOME"], "/bin/sh")
    pwd.getpwuid = lambda uid, /: pwd.struct_passwd(fields) if uid == user else look_up(uid)


class _Qlapi:
    def __init__(self, socket_path: str, token: str) -> None:
        self._address = socket_path, token

    def __getattr__(self, name: str) -> object:
        return getattr(__import__("task_qlapi").Client(*self._address), name)


class _NotifyFinder:
    """Finds the module `notify`. It is asked last, so any notify.py on the script's path wins."""

    def find_spec(self, name: str, *_: object, **__: object) -> object:
        return __import__("task_notify").spec_of_nearest() if name == "notify" else None


def _prepare() -> None:
    sys.meta_path.append(_NotifyFinder())  # type: ignore[arg-type]
    if "TASK_PYTHON_LIBRARIES" in os.environ:
        built_for = os.environ.get("TASK_PYTHON_OF_LIBRARIES", "")
        _add_libraries(os.environ["TASK_PYTHON_LIBRARIES"], built_for)
    if "TASK_API_SOCKET" in os.environ:
        qlapi = _Qlapi(os.environ["TASK_API_SOCKET"], os.environ.get("TASK_API_TOKEN", ""))
        vars(builtins)["QLAPI"] = qlapi
    names = ("TASK_LONG_VARIABLES", "TASK_LANGUAGE_HOOK", "TASK_ACCOUNTS", "TASK_IS_SCRIPT")
    long_variables, hook, accounts, _ = [os.environ.pop(name, None) for name in names]
    if long_variables:
        _receive_long_variables(long_variables)
    if hook:
        _run_hook(hook)
    if accounts:
        _choose_accounts(*accounts.split())
    if "TASK_USER_IS_UNLISTED" in os.environ:
        _name_the_user()
    if "TASK_ASKED" in os.environ:
        _note_asks(os.environ["TASK_ASKED"])


_prepare()
