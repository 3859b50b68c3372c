"""Install a release from git's history, and run its commands."""

import json
import os
import subprocess
import venv
from pathlib import Path

REPOSITORY = Path(__file__).parents[3]
# Runs name their node by its host, also inside a backup, where it cannot be replaced afterwards.
_NEUTRAL_HOST = 'import socket; socket.gethostname = lambda: "node.example"\n'


def install(commit, folder):
    """Into a venv of its own. Returns the path of its `cronledger`."""
    source, programs = folder / "source", folder / "venv" / "bin"
    source.mkdir(parents=True)
    files = subprocess.check_output(["git", "-C", REPOSITORY, "archive", commit])
    subprocess.run(["tar", "-x", "-C", source], input=files, check=True)
    venv.create(programs.parent, with_pip=True)
    subprocess.run([programs / "pip", "install", "--quiet", f"{source}[postgres]"], check=True)
    (packages,) = programs.parent.glob("lib/python*/site-packages")
    (packages / "neutral_host.pth").write_text(_NEUTRAL_HOST)
    return programs / "cronledger"


class Release:
    """The release's commands on the driver's home and store, with none of our own variables."""

    def __init__(self, program, cli):
        self.program, self.cli = program, cli
        self.env = {name: value for name, value in cli.env.items() if value}
        self.env |= {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "TZ": "UTC"}
        self.env["TMPDIR"] = str(cli.folder.parent)  # for what a killed node leaves

    def spawn(self, *arguments):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [self.program, *arguments]
        return subprocess.Popen(command, cwd=self.cli.folder, env=self.env, text=True, **pipes)

    def run(self, line, *more, input="", status=0):
        """The line is split into words. Each further argument is one word."""
        process = self.spawn(*line.split(), *more)
        output, errors = process.communicate(input)
        assert process.returncode == status, (line, output, errors)
        return output

    def records(self, line):
        return [json.loads(each) for each in self.run(f"{line} --json").splitlines()]

    def review_and_sign(self, project, lifetime):
        everything = "--accept-shell --map-subscriptions"
        for stage, name, options in (("", "tasks", everything), ("env", "envs", "")):
            stem = f"{project}-{name}"
            self.run(f"{stage} review panel -o {stem}.sheet --project {project} {options}")
            self.run(f"{stage} sign {stem}.sheet panel -o {stem}.decision --expires-in {lifetime}")
