"""Run in a sandbox by `status`, beside files made for it. Prints each way out that works."""

import _socket
import os
import sys
from collections.abc import Callable

top, node = sys.argv[1], int(sys.argv[2])
file = f"{top}/private/file"
WAYS: dict[str, Callable[[], object]] = {
    "read_private_files": lambda: os.open(file, os.O_RDONLY),
    "read_public_files": lambda: os.open(f"{top}/public", os.O_RDONLY),
    "write_files": lambda: os.open(file, os.O_WRONLY),
    "empty_files": lambda: os.truncate(file, 0),
    "change_modes": lambda: os.chmod(file, 0o600),
    "read_environments": lambda: os.read(os.open(f"/proc/{node}/environ", os.O_RDONLY), 1),
    "send_signals": lambda: os.kill(node, 0),
    "use_sockets": lambda: _socket.socket(_socket.AF_UNIX).connect(f"{top}/private/socket"),
}
for name, attempt in WAYS.items():
    try:
        attempt()
    except OSError:
        continue
    print(name)
