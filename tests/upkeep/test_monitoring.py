"""/health and /metrics."""

import base64
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from tests.support.api_clients import InProcess
from tests.support.pasts import round_the_guards
from tests.support.serving import add


def figures(reply):
    assert reply.status == 200, reply
    families = text_string_to_metric_families(reply.text)
    return {each.name.removeprefix("cronledger_"): each.samples[0].value for each in families}


def basic(app, secret=None):
    pair = f"{app['client_id']}:{secret or app['client_secret']}"
    return {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}


def test_metrics_need_their_scope_and_count_one_project(cli, data, webhook):
    cli.ok("project", "create", "other")
    cli.ok("notify", "add", "phone", input=webhook.address())
    for project in ("default", "other"):
        add(cli, "HIDDEN name", "false HIDDEN", "--project", project)
        cli.run("task", "run", "1", "--project", project)
        cli.ok("task", "start", "1", "--project", project)
    app = cli.result("app", "add", "prometheus", "--scope", "metrics")
    with InProcess(cli) as client:
        others = (client, client.with_app("tool"))
        assert [each.call("GET", "/metrics").status for each in others] == [401, 401]
        assert client.call("GET", "/metrics", headers=basic(app, "wrong")).status == 401
        assert client.logged_in(app).call("GET", "crons").status == 401
        reply = client.call("GET", "/metrics", headers=basic(app))
        assert (
            figures(client.logged_in(app).call("GET", "/metrics")).keys() == figures(reply).keys()
        )
    found = figures(reply)
    assert ("HIDDEN" in reply.text, "other" in reply.text) == (False, False)
    assert min(found.pop("queue_age_seconds"), found.pop("outbox_age_seconds")) > 0
    ones = "enabled_tasks queued_runs runs_in_last_hour failures_in_last_hour queued_notifications"
    assert found == dict.fromkeys(found, 0) | dict.fromkeys(ones.split(), 1) | {"store_faults": 0}
    assert cli.sql("select project_id, task_number from recent_failures order by 1") == [
        ("default", 1),
        ("other", 1),
    ]


def test_late_triggers_and_faults_are_counted(cli, api):
    add(cli, "job", "true", "--schedule", "0 0 1 1 *")
    scraper = api.with_app("prometheus", ["metrics"])
    for table, change in (
        ("triggers", "cursor_ms = 1, due_at_ms = 2"),
        ("task_revisions", "name = 'x'"),
    ):
        round_the_guards(cli, table, f"update {table} set {change}")
    found = figures(scraper.call("GET", "/metrics"))
    assert (found["late_triggers"], found["store_faults"]) == (1, 1)


def test_health_says_only_whether_the_store_answers(cli, listening):
    nobody = listening.with_token(None)
    assert nobody.call("GET", "/health") == (200, "ok\n")
    assert (
        figures(listening.with_app("prometheus", ["metrics"]).call("GET", "/metrics"))[
            "living_nodes"
        ]
        == 1
    )
    if cli.engine == "sqlite":
        Path(cli.location).rename(cli.folder / "aside")
    else:
        cli.server.sql(f"alter database {cli.database} allow_connections false")
        ours = f"from pg_stat_activity where datname = '{cli.database}'"
        cli.server.sql(f"select pg_terminate_backend(pid) {ours}")
    assert nobody.call("GET", "/health") == (503, "unavailable\n")
