"""cronledger script run"""

import sys
from contextlib import ExitStack, redirect_stdout

import click

from cronledger.cli.common.global_options import NAME, TEXT, Command, GlobalOptions, pass_options
from cronledger.cli.common.node_context import node_context_of, run_as_option, with_own_connections
from cronledger.cli.common.output import log_printer, print_json, say
from cronledger.cli.runtime.ended_run import exit_status, send_run_notifications
from cronledger.cli.runtime.listening import gateway_of
from cronledger.runs.script_runs import begin_script_run, find_script_run
from cronledger.runtime.node.node_files import living_node
from cronledger.runtime.node.script_run import ScriptRun
from cronledger.scripts.files import scripts_of
from cronledger.store.base import Role

_SHOWN = "path state reason exit_code sandbox started_at_ms finished_at_ms".split()


class _KeepingDashes(Command):
    """click drops the first `--`, which in a task's line begins the script's arguments."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if "--" in args[1:]:
            args.insert(args.index("--", 1), "--")
        return super().parse_args(ctx, args)


@click.command(cls=_KeepingDashes)
@click.argument("path", type=NAME)
@click.argument("words", metavar="[WORD]...", type=TEXT, nargs=-1)
@run_as_option
@pass_options
def run(options: GlobalOptions, path: str, words: tuple[str, ...], run_as: str | None) -> None:
    """Run a script here and now with no task, show its output, and exit as it does.

    The words are those of `task`, as in `desi JD_COOKIE 3`. The script's own options follow `--`.
    With --json its output goes to standard error.
    """
    node_context = gateway_of(options, node_context_of(options, run_as), Role.OPERATOR).node_context
    with options.actor(Role.OPERATOR) as actor, ExitStack() as stack:
        node_context = with_own_connections(node_context, options, Role.OPERATOR, actor.subject_id)
        scripts = scripts_of(actor, node_context)
        begun, spec = begin_script_run(scripts, scripts.parts_of(path), words)
        node = stack.enter_context(living_node(node_context.home))
        stack.enter_context(redirect_stdout(sys.stderr if options.as_json else sys.stdout))
        show = log_printer(from_a_thread=True)
        ScriptRun(actor.store, node_context, node, begun).carry_out(spec, show)
        ended = find_script_run(actor, begun["id"])
        send_run_notifications(options, actor, ended["run_id"], node)
    if options.as_json:
        print_json({key: ended[key] for key in _SHOWN})
    else:
        detail = ended["reason"] or (ended["exit_code"] and f"exit {ended['exit_code']}")
        say(f"{ended['path']}: {ended['state']}{f' ({detail})' if detail else ''}", sys.stderr)
    sys.exit(exit_status(ended))
