"""A subscription's commits, in a bare repository. git never checks anything out of it.

So nothing that a stranger has pushed, such as a link, a submodule or an attribute, can act here.
"""

import os
import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, NamedTuple

from cronledger.model.errors.catalog import Phrase
from cronledger.model.errors.refusal import Refusal
from cronledger.model.proxies import may_use_proxy
from cronledger.model.text import printable
from cronledger.runtime.linux import create_memory_file
from cronledger.subscriptions.fetch.programs import MAX_BYTES, MAX_FILES, Ended, Programs
from cronledger.subscriptions.fetch.routes import git_proxy, ssh_route
from cronledger.subscriptions.fetch.source import Remote

_LINK, _PROGRAM = "120000", "100755"
_SILENT_SECONDS = 60
_SETTINGS = {
    "gc.auto": "0",
    "maintenance.auto": "false",
    "fetch.unpackLimit": "1",  # one pack, whose size can be limited
    "core.fsync": "all",
    "core.quotePath": "false",
    "credential.helper": "",
    "http.lowSpeedLimit": "1",
    "http.lowSpeedTime": str(_SILENT_SECONDS),
}
_VARIABLES = {
    "GIT_ALLOW_PROTOCOL": "http:https:ssh:git:file",
    "GIT_TERMINAL_PROMPT": "0",
    "GIT_ASKPASS": "",
    "SSH_ASKPASS_REQUIRE": "never",
    "LC_ALL": "C",  # its complaints are read below
}
# printf is built into the shell, so the password is never an argument of any process.
_HELPER = """!f() { printf 'username=%s\\npassword=%s\\n' "$PULL_USER" "$PULL_PASSWORD"; }; f"""
# The first that fits what a fetch says. With none, the source is out of reach.
_COMPLAINTS = {
    "git_failed": "(?i:unable to|cannot) (create|write|lock).*: (Permission denied|Read-only)",
    "source_host_key_changed": "HOST IDENTIFICATION HAS CHANGED",
    "source_certificate_untrusted": "SSL certificate|certificate (verif|subject name)",
    "proxy_wants_a_login": (
        "proxy refuses the login|(error:|code|response) 407|rejected by the SOCKS5"
        "|No authentication method was acceptable"
    ),
    "source_wants_a_login": (
        "Authentication failed|could not read (Username|Password)|Permission denied|error: 40[13]"
    ),
    "branch_unknown": "couldn't find remote ref|not our ref|unadvertised object",
    "source_not_found": "(?i:repository) .*not found|not appear to be a git repository|error: 410",
    "source_server_failed": "returned error: [0-9]{3}",
}


class TreeEntry(NamedTuple):
    path: str
    blob: str
    mode: str
    size: int

    @property
    def is_link(self) -> bool:
        return self.mode == _LINK

    @property
    def is_program(self) -> bool:
        return self.mode == _PROGRAM


class Repository:
    def __init__(self, path: Path, programs: Programs) -> None:
        self._path, self._programs = path, programs

    def prepare(self) -> None:
        """Clears a killed pull's locks and half packs. The caller must have the right to pull."""
        for leftover in ("*.lock", "refs/**/*.lock", "objects/pack/tmp_*", "objects/pack/*.keep"):
            for path in self._path.glob(leftover):
                path.unlink()
        self.create()

    def create(self) -> None:
        if not (self._path / "objects" / "pack").is_dir():
            self._text("init", "--bare", "--quiet", "--template=", "--object-format=sha1")

    def fetch(self, source: Remote, name: str | None) -> str:
        """A branch, or else a tag or a commit; with no name, the usual branch. Returns the commit.

        Given a bare name, `git fetch` would prefer a tag, where `git clone -b` takes the branch.
        """
        try:
            return self._fetch(source, f"refs/heads/{name}" if name else "HEAD", "refs/newest")
        except Refusal as refusal:
            if not name or refusal.code != "branch_unknown":
                raise
        return self._fetch(source, name, "refs/newest")

    def _fetch(self, source: Remote, name: str, ref: str) -> str:
        is_http = source.url.startswith("http")
        url = source.public_url if is_http else source.url
        words = "fetch --quiet --depth=1 --no-tags --no-recurse-submodules".split()
        with (
            self._access(source) as (settings, variables),
            self._git([*words, "--", url, f"+{name}:{ref}"], settings, variables) as ended,
        ):
            if ended.status:
                raise _refusal_for(ended, source)
        return self._text("rev-parse", "--verify", f"{ref}^{{commit}}")

    def commit_file(self, name: str, data: bytes) -> str:
        """The same content is always the same commit."""
        blob = self._text("hash-object", "-w", "--stdin", given=data)
        tree = self._text("mktree", "-z", given=f"100644 blob {blob}\t{name}\0".encode())
        nobody = "cronledger <> 0 +0000"
        commit = f"tree {tree}\nauthor {nobody}\ncommitter {nobody}\n\n{name}\n"
        return self._text("hash-object", "-w", "-t", "commit", "--stdin", given=commit.encode())

    def require(self, source: Remote, commit: str, *, is_file: bool) -> None:
        """Another node may have been the one to pull it."""
        if not is_file and not self.has(commit):
            with suppress(Refusal):  # under a ref of its own, since a pull may be fetching too
                self._fetch(source, commit, "refs/required")
        if not self.has(commit):
            raise Refusal("commit_is_gone", commit=commit[:12])

    def has(self, commit: str) -> bool:
        with self._git(["cat-file", "-e", f"{commit}^{{tree}}"]) as ended:
            return not ended.status

    def keep_only(self, commits: Collection[str]) -> None:
        """Now and then, what none of them needs is thrown away."""
        kept = set(self._text("for-each-ref", "--format=%(objectname)", "refs/kept").split())
        lines = [f"delete refs/kept/{each}" for each in kept - set(commits)]
        new = filter(self.has, set(commits) - kept)
        lines += [f"update refs/kept/{each} {each}" for each in new]
        if lines:
            self._text("update-ref", "--stdin", given="\n".join([*lines, ""]).encode())
        if len(list(self._path.glob("objects/pack/*.pack"))) > 30:
            self._text("gc", "--quiet", "--prune=now")

    def entries(self, commit: str) -> list[TreeEntry]:
        """Its files and links. Submodules are left out."""
        words = ["ls-tree", "-r", "-z", "--long", commit]
        with self._git(words, most_bytes=MAX_FILES * 1024) as ended:
            records = ended.output.read().split(b"\0")[:-1]
            if ended.wrote_too_much or len(records) > MAX_FILES:
                raise Refusal("repository_too_large")
            _require_success(ended)
        entries = []
        for record in records:
            facts, _, path = record.decode(errors="surrogateescape").partition("\t")
            mode, kind, blob, size = facts.split()
            if kind == "blob":
                entries.append(TreeEntry(path, blob, mode, int(size)))
        if sum(entry.size for entry in entries) > MAX_BYTES:
            raise Refusal("repository_too_large")
        return entries

    def contents(self, blobs: Collection[str]) -> Iterator[tuple[str, bytes]]:
        """Yields each blob with its content, holding one in memory at a time."""
        return ((blob, stream.read(size)) for blob, size, stream in self.streams(blobs))

    def streams(self, blobs: Collection[str]) -> Iterator[tuple[str, int, IO[bytes]]]:
        """Each blob with its size, and a file that stands at its first byte."""
        if not blobs:
            return
        given, room = "\n".join([*blobs, ""]).encode(), MAX_BYTES + MAX_FILES * 100
        with self._git(["cat-file", "--batch", "--buffer"], given=given, most_bytes=room) as ended:
            _require_success(ended)
            for blob in blobs:
                size = int(ended.output.readline().split()[2])
                end = ended.output.tell() + size + 1
                yield blob, size, ended.output
                ended.output.seek(end)

    def renames(self, old: str, new: str) -> list[tuple[str, str, int]]:
        """Each with its two paths, and how alike the contents are, in percent."""
        options = ("-r", "-z", "--name-status", "--find-renames=50%", "--diff-filter=R", "-l2000")
        with self._git(["diff-tree", *options, old, new]) as ended:
            _require_success(ended)
            words = ended.output.read().decode(errors="surrogateescape").split("\0")[:-1]
        return [
            (before, after, int(status.removeprefix("R")))
            for status, before, after in zip(words[::3], words[1::3], words[2::3], strict=True)
        ]

    @contextmanager
    def diff(self, old: Sequence[TreeEntry], new: Sequence[TreeEntry]) -> Iterator[IO[bytes]]:
        """Compares two lists of files with plain names. Each file is compared as text."""
        trees = []
        for entries in (old, new):
            listed = "".join(f"{each.mode} blob {each.blob}\t{each.path}\n" for each in entries)
            trees.append(self._text("mktree", given=listed.encode()))
        with self._git(["diff-tree", "--patch", "--text", "--no-renames", *trees]) as ended:
            _require_success(ended)
            yield ended.output

    @contextmanager
    def _access(self, source: Remote) -> Iterator[tuple[dict[str, str], dict[str, str]]]:
        """git's settings and variables. Both reach it through its environment."""
        settings, variables = {}, {}
        if source.proxy and source.url.startswith("http"):
            settings["http.proxy"] = git_proxy(source)
            variables["no_proxy"] = variables["NO_PROXY"] = ""
        elif not may_use_proxy(source.public_url, has_secret=bool(source.login)):
            variables["no_proxy"] = variables["NO_PROXY"] = "*"
        if source.login:
            origin = "/".join(source.public_url.split("/")[:3])
            settings[f"credential.{origin}.helper"] = _HELPER
            variables["PULL_USER"], variables["PULL_PASSWORD"] = source.login
        ssh = f"""ssh -o BatchMode=yes -o StrictHostKeyChecking=accept-new
            -o ConnectTimeout={_SILENT_SECONDS} -o ServerAliveInterval=20""".split()
        route, for_route = ssh_route(source)
        ssh, variables = ssh + route, variables | for_route
        with ExitStack() as stack:
            if source.private_key:
                key = stack.enter_context(open(create_memory_file("key"), "w"))
                os.fchmod(key.fileno(), 0o600)
                print(source.private_key.replace("\r\n", "\n").strip(), file=key, flush=True)
                # ssh closes what it inherits, so it opens ours.
                ssh += ["-o", "IdentitiesOnly=yes", "-i", f"/proc/{os.getpid()}/fd/{key.fileno()}"]
            yield settings, variables | {"GIT_SSH_COMMAND": shlex.join(ssh)}

    def _git(
        self,
        words: Sequence[str],
        settings: Mapping[str, str] = {},
        variables: Mapping[str, str] = {},
        given: bytes = b"",
        most_bytes: int = MAX_BYTES,
    ) -> AbstractContextManager[Ended]:
        settings = _SETTINGS | dict(settings)
        told = {"GIT_DIR": str(self._path), "GIT_CONFIG_COUNT": str(len(settings))}
        for place, (key, value) in enumerate(settings.items()):
            told |= {f"GIT_CONFIG_KEY_{place}": key, f"GIT_CONFIG_VALUE_{place}": value}
        variables = _VARIABLES | told | dict(variables)
        return self._programs.run(
            ["git", *words], given=given, variables=variables, most_bytes=most_bytes
        )

    def _text(self, *words: str, given: bytes = b"") -> str:
        with self._git(words, given=given) as ended:
            _require_success(ended)
            return ended.output.read().decode().strip()


def _require_success(ended: Ended) -> None:
    if ended.status:
        raise _refusal("git_failed", ended, Remote())


def _refusal_for(ended: Ended, source: Remote) -> Refusal:
    """Tells from git's complaint why a fetch failed."""
    fitting = (code for code, words in _COMPLAINTS.items() if re.search(words, ended.errors))
    return _refusal(next(fitting, "source_unreachable"), ended, source)


def _refusal(code: str, ended: Ended, source: Remote) -> Refusal:
    if ended.wrote_too_much:
        return Refusal("repository_too_large")
    # ssh frames its alarms in @, and a warning is no cause.
    lines = (line.strip("@ ") for line in ended.errors.splitlines())
    causes = (line for line in lines if line and not line.startswith(("warning:", "Warning:")))
    if not (cause := next(causes, "")):
        return Refusal(code, cause=Phrase("git_ended_with", status=ended.status))
    for secret in source.secrets:
        cause = cause.replace(secret, "…")
    return Refusal(code, cause=printable(cause.removeprefix("fatal: "))[:300].rstrip("."))
