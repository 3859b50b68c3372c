"""Webhooks, and the process that sends, on loopback."""

import json
import re
import ssl
import subprocess
import sys
from email import message_from_bytes
from urllib.parse import parse_qs, urlsplit

import pytest

from cronledger.notifications.outbox import deliver_claimed
from cronledger.notifications.send.delivery import Message, deliver
from cronledger.notifications.send.failures import Undelivered
from cronledger.notifications.send.panel_setting import channel_of
from cronledger.notifications.send.webhook import Webhook
from tests.support.webhook import listening

AWKWARD = Message('签到 "$content" &a=b#\\1', "one\ncontent: $title%20+")


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ({"type": "iGot", "gotifyToken": "CANARY"}, "(iGot): it has no iGotPushKey"),
        ({"type": "CANARY"}, "(unknown)"),
        ({"type": "bark", "barkPush": "https://CANARY.test/"}, "its barkPush"),
        ({"type": "gotify", "gotifyUrl": "http://[CANARY"}, "its gotifyUrl"),
        ({"type": "email", "emailUser": "a@CANARY", "emailPass": "b"}, "emailService"),
        ({"type": "weWorkApp", "weWorkAppKey": "CANARY,b,c"}, "its weWorkAppKey"),
        ({"type": "wxPusherBot", "wxPusherBotAppToken": "CANARY"}, "one of wxPusherBotUids"),
        ({"type": "ntfy", "ntfyTopic": "a", "ntfyToken": "CANARY\r\nX: y"}, "its ntfyToken"),
    ],
)
def test_what_cannot_come_is_named_and_not_quoted(setting, named):
    line = channel_of(setting).left_behind
    assert (named in line, "CANARY" in line) == (True, False)


def sent(webhook, **changes):
    Webhook(webhook.address(**changes)).send(AWKWARD)
    return webhook.requests[-1]


def test_a_webhooks_text_stays_text(webhook):
    title, content = AWKWARD
    as_form = {"title": [title], "content": [content]}
    _, headers, body = sent(
        webhook, webhookBody='n: 1\ntext: {"a": ["$title\\n$content"]}', webhookHeaders="X-A: b:c"
    )
    assert json.loads(body) == {"n": 1, "text": {"a": [f"{title}\n{content}"]}}
    assert (headers["X-A"], headers["Content-Type"]) == ("b:c", "application/json")

    _, _, body = sent(webhook, webhookContentType="application/x-www-form-urlencoded")
    assert parse_qs(body.decode()) == as_form
    _, _, body = sent(webhook, webhookContentType="text/plain", webhookBody="$title|$content")
    assert body.decode() == f"{title}|{content}"

    _, headers, body = sent(webhook, webhookContentType="multipart/form-data")
    form = message_from_bytes(f"Content-Type: {headers['Content-Type']}\r\n\r\n".encode() + body)
    assert [part.get_payload(decode=True).decode() for part in form.get_payload()] == [*AWKWARD]

    url = f"http://ann:p%40ss@{webhook.host}/青龙?title=$title&content=$content"
    path, headers, body = sent(webhook, webhookMethod="GET", webhookUrl=url)
    assert (parse_qs(urlsplit(path).query), body) == (as_form, b"")
    assert headers["Authorization"] == "Basic YW5uOnBAc3M="


def test_no_text_changes_the_url(webhook):
    Webhook(webhook.address(webhookUrl=f"http://{webhook.host}/a/$title/$content?b=5%")).send(
        Message("..", "c/d")
    )
    assert webhook.requests[0][0] == "/a/../c%2Fd?b=5%25"


def test_only_the_address_gives_a_login(webhook, monkeypatch, tmp_path):
    (netrc := tmp_path / "netrc").write_text("default login ann password secret")
    monkeypatch.setenv("NETRC", str(netrc))
    assert "Authorization" not in sent(webhook)[1]
    url = f"http://青:龙@{webhook.host}/"
    assert sent(webhook, webhookUrl=url)[1]["Authorization"] == "Basic 6Z2SOum+mQ=="
    _, headers, _ = sent(webhook, webhookUrl=url, webhookHeaders="authorization: Bearer 龙")
    assert headers.get_all("Authorization") == ["Bearer 龙".encode().decode("latin-1")]


def test_a_proxy_is_only_for_other_machines(webhook, monkeypatch):
    monkeypatch.delenv("no_proxy")
    monkeypatch.setenv("http_proxy", f"http://{webhook.host}")
    assert sent(webhook)[0] == "/CANARY"
    assert sent(webhook, webhookUrl="http://hook.invalid/a")[0] == "http://hook.invalid/a"


def test_the_systems_authorities_are_trusted_and_no_others(monkeypatch, tmp_path):
    certificate, key = tmp_path / "certificate", tmp_path / "key"
    words = "req -x509 -newkey ed25519 -nodes -subj /CN=a -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *words.split(), "-out", certificate, "-keyout", key], check=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with listening(tls) as hook:
        channel = Webhook(hook.address(webhookUrl=f"https://{hook.host}/"))
        with pytest.raises(Undelivered, match="certificate_rejected"):
            channel.send(AWKWARD)
        monkeypatch.setenv("SSL_CERT_FILE", str(certificate))
        channel.send(AWKWARD)
        monkeypatch.delenv("SSL_CERT_FILE")
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(certificate))
        channel.send(AWKWARD)
    with pytest.raises(Undelivered, match="unreachable"):
        channel.send(AWKWARD)


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"webhookUrl": "hook"}, "webhook_url_invalid"),
        ({"webhookBody": "a: b"}, "webhook_has_no_text"),
        ({"webhookBody": ["$title"]}, "webhook_not_json"),
        ({"webhookHeaders": "no colon"}, "webhook_header_invalid"),
        ({"webhookMethod": "SHOUT"}, "webhook_method_unknown"),
        ({"webhookContentType": "text/xml"}, "webhook_type_unknown"),
    ],
)
def test_a_broken_webhook_is_refused(webhook, changes, code):
    with pytest.raises(Undelivered, match=code):
        Webhook(webhook.address(**changes))


def test_a_redirect_and_a_silence_are_failures(webhook):
    webhook.status = 302
    assert deliver(webhook.address(), AWKWARD).error == "http_302"
    webhook.may_answer.clear()
    assert deliver(webhook.address(), AWKWARD, seconds=1).error == "timed_out"


def test_apprise_sends_and_its_failure_is_a_code(webhook):
    webhook.status = 403
    assert deliver(f"json://{webhook.host}/CANARY", AWKWARD).error == "http_403"
    assert [(each["title"], each["message"]) for each in webhook.messages()] == [AWKWARD]


def test_serve_does_not_import_what_sends():
    code = "import sys, cronledger.cli.runtime.serve; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "cronledger.runtime.node.notifier" in loaded
    assert not loaded & {"apprise", "requests", "urllib.request"}


def test_a_retry_sends_only_the_parts_that_have_not_arrived(webhook):
    address = json.dumps({"type": "chat", "synologyChatUrl": f"http://{webhook.host}/"})
    claimed = {"kind": "message", "title": "T", "content": "x" * 3000, "secret_ref": "first"}
    webhook.answer, webhook.status_of_request = '{"success": true}', {2: 500}
    failed = deliver_claimed(claimed | {"sent_parts": None}, address)
    claimed["sent_parts"] = failed.sent_parts
    assert (failed.error, deliver_claimed(claimed, address).error) == ("http_500", None)
    deliver_claimed(claimed | {"secret_ref": "another address"}, address)
    numbers = [re.search(rb"%28(\d)%2F2", body)[1] for _, _, body in webhook.requests]
    assert b" ".join(numbers) == b"1 2 2 1 2"
