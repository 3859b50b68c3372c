"""What `audit` and the histories show: whose act each was, and what each denial was about."""

import pytest

from tests.support.console_client import P
from tests.support.data_folder import printed
from tests.support.serving import add


@pytest.fixture
def tasks(cli, data):
    cli.ok("init")
    for name in ("nightly", "payroll", "other"):
        add(cli, name, "echo", "--label", f"kind={'odd' if name == 'other' else 'usual'}")


def denials(cli, *options):
    events = cli.records("audit", *options)
    return [(each["operation"], each["target"]) for each in events if each["outcome"] != "allowed"]


def add_viewer(cli):
    cli.ok("user", "add", "ann")
    cli.ok("role", "grant", "ann", "viewer")
    return cli.as_user("ann")


def test_the_command_filters_the_trail(cli, tasks):
    cli.ok("task", "start", "--label", "kind=usual")
    cli.ok("task", "stop", "nightly", "payroll", "other")
    cli.ok("task", "disable", "nightly", "payroll")
    added, *bulk = cli.records("audit", "--task", "payroll", "--since", "1h")
    assert [(each["operation"], each["target"], each["claimed_target"]) for each in bulk] == [
        ("task.start", "nightly, payroll", "nightly, payroll"),
        ("task.stop", "nightly, payroll", "nightly, payroll, other"),
        ("task.disable", "nightly, payroll", "nightly, payroll"),
    ]
    assert "nightly, payroll" in cli.ok("audit", "--subject", added["subject"])
    assert (
        cli.records("audit", "--subject", "nobody") == cli.records("audit", "--until", "1h") == []
    )
    cli.refused("audit_names_one_task", "audit", "--task", "missing")
    cli.refused("audit_period_empty", "audit", "--since", "1h", "--until", "2h")


def test_a_reading_names_its_rows(cli):
    for name in ("OTHER", "COOKIE", "COOKIE"):
        cli.ok("env", "set", name, "--add", input=f"secret {len(cli.records('audit'))}")
    cli.ok("env", "get", "COOKIE")
    event = cli.records("audit")[-1]
    assert (event["operation"], event["target"]) == ("env.read", "row 2, row 3")


def test_a_refused_command_names_its_target(cli, tasks, repository):
    cli.ok("env", "set", "COOKIE", input="secret")
    cli.ok("subscription", "add", repository.url)
    viewer = add_viewer(cli)
    expected = {
        "task stop 1 other": ("task.stop", "1, other"),
        "task disable --label kind=usual": ("task.disable", "nightly, payroll"),
        "task add fresh --command echo": ("task.add", "fresh"),
        "setting set timezone UTC": ("setting.set", "timezone"),
        "env get COOKIE": ("env.read", "row 1"),
        "env disable --row 7": ("env.edit", "row 7"),
        "env remove UNKNOWN": ("env.edit", "a variable by name"),
        "env grant COOKIE --subscription 1": ("grant.set", "subscription/1"),
        "subscription disable acme_daily": ("subscription.edit", "1"),
        "subscription remove 1": ("subscription.remove", "1"),
        "role grant ann owner": ("role.grant", "ann"),
        "app reset tool": ("app.reset", "tool"),
        "hook remove config.sh": ("hook.remove", "config.sh"),
        "script history a.py": ("script.read", "a.py"),
        "deps add node axios": ("library.add", "axios"),
        "notify remove phone": ("channel.remove", "phone"),
    }
    for command in expected:
        cli.refused("role_lacks_permission", *viewer, *command.split())
    assert denials(cli) == list(expected.values())
    assert denials(cli, "--task", "nightly") == list(expected.values())[:2]


def test_a_refused_request_names_its_target(cli, api, tasks, visitor):
    narrow = api.with_app("narrow", ["system"])
    narrow.call("PUT", "crons/run", list(range(1, 200)))
    narrow.call("PUT", "envs", {"id": 3, "name": "COOKIE", "value": "secret"})
    narrow.call("GET", "scripts/detail", path="lib", file="a.py")
    narrow.call("GET", "subscriptions/4")
    narrow.call("PUT", "crons", raw=b"{no JSON")
    viewer = visitor("viewer")
    viewer.post(f"{P}/tasks/disable", {"task": ["2", "other"]})
    viewer.post(f"{P}/variables/3/remove")
    viewer.post(f"{P}/subscriptions/4/pull")
    viewer.post(f"{P}/apps/remove?name=tool")
    viewer.get(f"{P}/scripts/file?path=a.py")
    viewer.get(f"{P}/variables/new?name=COOKIE")
    many, *others = (target for _, target in denials(cli))
    assert (many[:22], many[-12:]) == ("/open/crons/run, 1, 2,", "58, 59, +140")
    assert others == [
        "/open/envs, row 3",
        "/open/scripts/detail, lib/a.py",
        "/open/subscriptions/4, 4",
        "/open/crons",
        *("2, other", "row 3", "4", "tool", "a.py", f"{P}/variables/new"),
    ]
    assert [each for each, _ in denials(cli, "--task", "payroll")] == ["task.read", "task.disable"]


def test_a_command_is_refused_alike_before_and_past_the_limit(cli, tasks):
    viewer = add_viewer(cli)
    commands = ["role grant ann owner", "project archive default", "task disable payroll"]

    def refusals():
        return [cli.refused("role_lacks_permission", *viewer, *each.split()) for each in commands]

    before = refusals()
    if cli.engine == "postgres":
        cli.sql(
            "set session authorization ann; select record_refusal(gen_random_uuid(),"
            " 'task.add', 'default') from generate_series(4, 200)"
        )
    else:
        cli.sql(
            "insert into record_refusal with recursive each (number) as"
            " (select 4 union all select number + 1 from each where number < 200)"
            " select printf('%08d-0000-4000-8000-000000000000', number), 'task.add', 'default',"
            " 'ann', null from each"
        )
    assert refusals() == before
    events = cli.records("audit", "--subject", "ann")
    assert (len(events), bool(events[-1]["refusals_left_out_until_ms"])) == (200, True)


def test_a_scripts_acts_are_shown_as_its_runs(cli, data, owner, repository):
    cli.ok("setting", "set", "script-scopes", "crons")
    add(cli, "puller", f"ql repo {repository.url} ^a")
    (data / "scripts/acme_daily").mkdir()
    (data / "scripts/acme_daily/a.py").write_text("which the pull replaces")
    printed(cli, "puller")
    who = f"puller (run 1, {cli.first_user})"
    for command in ("task show a", "task history a", "subscription history 1"):
        assert who in cli.ok(*command.split()), command
    assert "puller (" in cli.ok("script", "history")  # the rest is cut to fit
    pulls = [each for each in cli.records("audit", "--task", "puller") if each["by_run"]]
    assert {"ql.call", "subscription.pull"} <= {each["operation"] for each in pulls}
    assert {each["subject"] for each in pulls} == {"run/1/puller"}
    assert pulls[-1]["judged_as"] == cli.first_user
    assert cli.records("audit", "--subject", "run/1/puller") == pulls
    assert not any(each["by_run"] for each in cli.records("audit", "--subject", cli.first_user))

    for _ in range(10):
        owner.log_in(cli.first_user, "a wrong guess")
    chinese = f"puller（运行 1，{cli.first_user}）"
    assert chinese in owner.get(f"{P}/subscriptions/1?lang=zh").text
    trail = owner.get(f"{P}/audit").text
    assert [
        each for each in (chinese, "已修改密码", "调度器 因多次输错密码锁定了") if each not in trail
    ] == []
    assert "run/1" not in trail
