"""The connections of a listener."""

from cronledger.store.connect import connect
from cronledger.store.pool import Pool


def test_a_connection_is_used_again_until_it_has_been_idle_for_long(cli):
    cli.ok("task", "list")
    pool = Pool(lambda: connect(cli.location))
    with pool.lend() as first:
        pool.close_idle()  # which leaves a lent one alone
        assert first.now_ms()
    pool.close_unused()
    with pool.lend() as second:
        assert second is first
    pool.close_idle(for_seconds=0)
    with pool.lend() as third:
        assert third is not first
    pool.close_idle()
