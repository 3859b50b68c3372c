"""cronledger db discard"""

from tests.support.serving import add
from tests.support.sql.changes import Change
from tests.support.sql.database import Sqlite


def test_it_brings_back_a_task_that_the_shell_left_unsealed(cli, engine):
    add(cli, "job", "true")
    abandoned = []
    if engine == "sqlite":
        shell = Sqlite(cli.sql("select file from pragma_database_list")[0][0])
        change = Change(shell, "task.disable", subject="owner", project_id="default")
        change.set_states("disable")
        shell.connection.close()
        abandoned = [change.event_id]
        assert cli.records("task", "list") == []
    assert cli.result("db", "discard")["discarded"] == abandoned
    assert cli.result("task", "show", "job")["enabled"]
    assert cli.result("verify")["status"] == "ok"
