"""Programs may adopt a panel through the functions that take a source and fence it themselves."""

from cronledger.adoption.adopt import propose
from cronledger.adoption.adopt_envs import adopt_envs
from cronledger.adoption.workplace import Destination, set_up
from cronledger.keys.home import Home
from cronledger.legacy.panel import open_panel
from cronledger.legacy.source import Source
from cronledger.operations import env_sync, envs
from cronledger.operations.compare import compare
from cronledger.review.summary import Choices
from tests.panels import add_envs, edit


def test_propose_carry_out_and_compare(cli, panel):
    source = Source(add_envs(panel, [("A", "a")]))
    destination = Destination(Home(cli.home), cli.location, "default")
    with set_up(destination, dry_run=False) as (actor, home, vault):
        with propose(actor, home, source, Choices()) as proposal:
            edit(panel, "update Crontabs set status = 0")  # which a fence would stop
            assert proposal.carry_out(home, profile=None, keep_decision=True).tasks == 3
        assert adopt_envs(actor, vault, source, ()).rows == 1
        with open_panel(source) as opened:
            assert compare(actor, vault, opened).differences == 0
            bundle = envs.newest(actor, vault, with_values=False)
            assert env_sync.sync(bundle, opened.envs()) == {}
