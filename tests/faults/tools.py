"""The programs that the faults need. `python -m tests.faults.tools` installs those missing."""

import os
import shutil
import subprocess
import sys
from glob import glob

HOW = """\
The faults need libfaketime, `ip` and `flock`, and {} could not be installed.
Install them, as with `apt install faketime iproute2 util-linux`."""


def find_libfaketime():
    places = ("/usr/lib*", "/usr/lib/*", "/usr/local/lib")
    found = (path for place in places for path in glob(f"{place}/faketime/libfaketimeMT.so.1"))
    return next(found, None)


def missing_packages():
    found = {
        "faketime": find_libfaketime(),
        "iproute2": shutil.which("ip"),
        "util-linux": shutil.which("flock"),
    }
    return [package for package, path in found.items() if not path]


if __name__ == "__main__":
    if missing_packages() and os.geteuid() == 0 and shutil.which("apt-get"):
        quietly = {"env": os.environ | {"DEBIAN_FRONTEND": "noninteractive"}, "check": False}
        subprocess.run(["apt-get", "update", "-qq"], **quietly)
        subprocess.run(["apt-get", "install", "-qq", *missing_packages()], **quietly)
    sys.exit(HOW.format(", ".join(missing_packages())) if missing_packages() else None)
