"""What every sandbox may read: the system, the interpreters and cronledger itself."""

import os
import shutil
import sys
from functools import cache

from cronledger.runtime.launch.process import LAUNCHER
from cronledger.runtime.sandbox.areas import Access, Reach, reach_of

_SYSTEM = """
    /usr /bin /sbin /lib /lib32 /lib64 /libx32 /nix/store /sys/devices/system/cpu /sys/fs/cgroup
""".split()
# Not all of /etc: a sandbox may have the node's user id, and then could read the node's settings.
_IN_ETC = """
    alternatives ca-certificates fonts gai.conf host.conf hosts ld.so.cache localtime mime.types
    nsswitch.conf os-release pki/ca-trust pki/tls/certs pki/tls/openssl.cnf crypto-policies
    protocols resolv.conf services ssl/cert.pem ssl/certs ssl/openssl.cnf timezone
""".split()
_DEVICES = ("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom")
_PROGRAMS = ("python3", "node", "bash", "curl", "git")
_NAMING_FILES = """
    NODE_PATH PYTHONPATH SSL_CERT_FILE SSL_CERT_DIR REQUESTS_CA_BUNDLE CURL_CA_BUNDLE
    NODE_EXTRA_CA_CERTS GIT_SSL_CAINFO
""".split()


@cache
def system_reach(hidden: frozenset[str]) -> Reach:
    named = (path for name in _NAMING_FILES for path in os.environ.get(name, "").split(":"))
    paths = [*_SYSTEM, *(f"/etc/{name}" for name in _IN_ETC), *installations()]
    return reach_of([*paths, *filter(os.path.isabs, named)], hidden) | reach_of(
        _DEVICES, (), Access.USE
    )


@cache
def installations() -> tuple[str, ...]:
    """Returns the folders of the interpreters and of cronledger itself, which may be in /root."""
    # bin/task imports the package from the folder that holds it.
    prefixes, folders = {sys.prefix, sys.base_prefix}, {str(LAUNCHER.parents[3])}
    for program in filter(None, map(shutil.which, _PROGRAMS)):
        for path in (os.path.abspath(program), os.path.realpath(program)):
            folder = os.path.dirname(path)
            if os.path.basename(folder) in ("bin", "shims"):
                prefixes.add(os.path.dirname(folder))
            else:
                folders.add(path)
    home = os.path.expanduser("~")
    for prefix in prefixes:
        if prefix in ("/", "/opt", home, f"{home}/.local"):  # these hold much else
            folders |= {os.path.join(prefix, name) for name in ("bin", "lib")}
        else:
            folders.add(prefix)
    return tuple(sorted(filter(os.path.exists, {*folders, f"{home}/.local/lib"})))
