"""Writes out the variables as task_before.py has left them, for a script in a sandbox."""

import os

with open(os.environ["TASK_GATHERED"], "wb") as file:
    file.write(b"".join(b"%s=%s\0" % entry for entry in os.environb.items()))
