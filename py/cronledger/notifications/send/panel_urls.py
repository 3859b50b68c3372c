"""For each type of the panel's channel, the Apprise URL that its fields come to."""

import json
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple
from urllib.parse import parse_qs, quote, urlencode, urlsplit

from cronledger.model.errors.catalog import PhrasedError

# Apprise has these services at a fixed host, and does not sign for Lark.
LOST_FIELDS = {
    "telegramBot": (
        "telegramBotProxyHost",
        "telegramBotProxyPort",
        "telegramBotProxyAuth",
        "telegramBotApiHost",
    ),
    "weWorkBot": ("weWorkOrigin",),
    "weWorkApp": ("weWorkOrigin",),
    "pushMe": ("pushMeUrl",),
    "lark": ("larkSecret",),
}
# The panel knows a mail server by a name. Port 465 is TLS from the start, and 587 is STARTTLS.
_MAIL_SERVERS = {
    "126": ("smtp.126.com", 465),
    "163": ("smtp.163.com", 465),
    "aliyun": ("smtp.aliyun.com", 465),
    "fastmail": ("smtp.fastmail.com", 465),
    "gmail": ("smtp.gmail.com", 465),
    "hotmail": ("smtp-mail.outlook.com", 587),
    "icloud": ("smtp.mail.me.com", 587),
    "outlook": ("smtp-mail.outlook.com", 587),
    "outlook365": ("smtp.office365.com", 587),
    "qq": ("smtp.qq.com", 465),
    "qqex": ("smtp.exmail.qq.com", 465),
    "yahoo": ("smtp.mail.yahoo.com", 465),
    "yandex": ("smtp.yandex.ru", 465),
    "zoho": ("smtp.zoho.com", 465),
}
_WEBHOOK_FIELDS = "webhookUrl webhookMethod webhookContentType webhookHeaders webhookBody".split()


class Unfit(PhrasedError):
    """Says which field is the obstacle, and never its value."""


class _Server(NamedTuple):
    tls: str  # the s that ends a secure scheme, or nothing
    host: str  # with its port
    path: str  # with no slash at its end
    query: str


class ChannelFields:
    def __init__(self, setting: dict[str, object]) -> None:
        self._setting = setting
        self.lost: list[str] = []

    def get(self, name: str) -> str:
        value = self._setting.get(name)
        return "" if value is None else str(value).strip()

    def need(self, name: str) -> str:
        if value := self.get(name):
            return value
        raise Unfit("field_is_missing", name=name)

    def quoted(self, name: str) -> str:
        return quote(self.need(name), safe="")

    def listed(self, name: str) -> list[str]:
        return re.findall(r"[^\s;,]+", self.get(name))

    def server(self, name: str, default: str = "") -> _Server:
        url = self.get(name) or default or self.need(name)
        try:
            parts = urlsplit(url)
        except ValueError:
            raise Unfit("field_is_no_url", name=name) from None
        if parts.scheme not in ("http", "https") or not parts.netloc:
            raise Unfit("field_is_not_http", name=name)
        tls = parts.scheme.removeprefix("http")
        return _Server(tls, parts.netloc, parts.path.rstrip("/"), parts.query)


def _query(**settings: str) -> str:
    given = {name: value for name, value in settings.items() if value}
    return f"?{urlencode(given, quote_via=quote)}" if given else ""


def _path(targets: Iterable[str]) -> str:
    return "/".join(quote(target, safe="") for target in targets)


def _require_root(folder: str, name: str) -> None:
    if folder:
        raise Unfit("field_has_a_path", name=name)


def _gotify(fields: ChannelFields) -> str:
    at, query = fields.server("gotifyUrl"), _query(priority=fields.get("gotifyPriority"))
    return f"gotify{at.tls}://{at.host}{at.path}/{fields.quoted('gotifyToken')}{query}"


def _ntfy(fields: ChannelFields) -> str:
    at, login, token = fields.server("ntfyUrl", "https://ntfy.sh"), "", fields.get("ntfyToken")
    _require_root(at.path, "ntfyUrl")
    if not token and fields.get("ntfyUsername") and fields.get("ntfyPassword"):
        login = f"{fields.quoted('ntfyUsername')}:{fields.quoted('ntfyPassword')}@"
    query = _query(
        mode="private",
        image="no",
        token=token,
        priority=fields.get("ntfyPriority"),
        actions=fields.get("ntfyActions"),
    )
    return f"ntfy{at.tls}://{login}{at.host}/{fields.quoted('ntfyTopic')}{query}"


def _go_cq_http(fields: ChannelFields) -> str:
    at = fields.server("goCqHttpBotUrl")
    _require_root(re.sub(r"/send_\w*msg$", "", at.path), "goCqHttpBotUrl")
    if not (found := re.search(r"(user|group)_id=([0-9]+)", fields.need("goCqHttpBotQq"))):
        raise Unfit("gocq_has_no_target")
    target = _path([("#" if found[1] == "group" else "@") + found[2]])
    return f"onebot{at.tls}://{at.host}/{target}{_query(token=fields.get('goCqHttpBotToken'))}"


def _push_deer(fields: ChannelFields) -> str:
    at = fields.server("pushDeerUrl", "https://api2.pushdeer.com")
    _require_root(at.path.removesuffix("/message/push"), "pushDeerUrl")
    return f"pushdeer{at.tls}://{at.host}/{fields.quoted('pushDeerKey')}"


def _bark(fields: ChannelFields) -> str:
    at = _Server("s", "api.day.app", f"/{fields.quoted('barkPush')}", "")
    if "://" in fields.need("barkPush"):
        at = fields.server("barkPush")
    folder, _, key = at.path.rpartition("/")
    _require_root(folder, "barkPush")
    if not key:
        raise Unfit("bark_has_no_key")
    query = _query(
        image="no",
        icon=fields.get("barkIcon"),
        sound=fields.get("barkSound"),
        group=fields.get("barkGroup"),
        level=fields.get("barkLevel"),
        click=fields.get("barkUrl"),
        archive=fields.get("barkArchive"),
    )
    return f"bark{at.tls}://{at.host}/{key}{query}"


def _synology(fields: ChannelFields) -> str:
    at = fields.server("synologyChatUrl")
    if not (tokens := parse_qs(at.query).get("token")):
        raise Unfit("synology_has_no_token")
    token, folder = _path([tokens[0].strip('"')]), at.path.removesuffix("/webapi/entry.cgi")
    return f"synology{at.tls}://{at.host}/{token}{folder}"


def _telegram(fields: ChannelFields) -> str:
    token = quote(fields.need("telegramBotToken"), safe=":")
    return f"tgram://{token}/{fields.quoted('telegramBotUserId')}"


def _dingtalk(fields: ChannelFields) -> str:
    query = _query(secret=fields.get("dingtalkBotSecret"))
    return f"dingtalk://{fields.quoted('dingtalkBotToken')}/{query}"


def _we_work_app(fields: ChannelFields) -> str:
    parts = [part.strip() for part in fields.need("weWorkAppKey").split(",")]
    if len(parts) < 4:
        raise Unfit("wework_key_too_short")
    company, secret, users, agent, *media = parts
    if any(media):
        fields.lost.append("the media id in weWorkAppKey")
    login = f"{_path([company])}:{_path([secret])}"
    return f"wechat://{login}@{_path([agent])}/{_path((users or '@all').split('|'))}"


def _push_plus(fields: ChannelFields) -> str:
    targets = fields.listed("pushPlusUser") + [f"@{to}" for to in fields.listed("pushplusTo")]
    query = _query(
        template=fields.get("pushPlusTemplate"),
        channel=fields.get("pushplusChannel"),
        option=fields.get("pushplusWebhook"),
        callback=fields.get("pushplusCallbackUrl"),
    )
    return f"pushplus://{fields.quoted('pushPlusToken')}/{_path(targets)}{query}"


def _email(fields: ChannelFields) -> str:
    if not (server := _MAIL_SERVERS.get(fields.need("emailService").lower())):
        raise Unfit("mail_server_unknown")
    (host, port), user = server, fields.need("emailUser")
    settings = {"smtp": host, "mode": "ssl" if port == 465 else "starttls", "from": user}
    query = _query(**settings, to=",".join(fields.listed("emailTo") or [user]))
    return f"mailtos://{_path([user])}:{fields.quoted('emailPass')}@{host}:{port}{query}"


def _lark(fields: ChannelFields) -> str:
    if "://" not in fields.need("larkKey"):
        return f"feishu://{fields.quoted('larkKey')}"
    at = fields.server("larkKey")
    if not (scheme := {"open.feishu.cn": "feishu", "open.larksuite.com": "lark"}.get(at.host)):
        raise Unfit("lark_host_unknown")
    return f"{scheme}://{at.path.rpartition('/')[2]}"


def _wx_pusher(fields: ChannelFields) -> str:
    targets = fields.listed("wxPusherBotTopicIds") + fields.listed("wxPusherBotUids")
    if not targets:
        raise Unfit("wxpusher_has_no_target")
    return f"wxpusher://{fields.quoted('wxPusherBotAppToken')}/{_path(targets)}"


BUILDERS: dict[str, Callable[[ChannelFields], str]] = {
    "gotify": _gotify,
    "ntfy": _ntfy,
    "goCqHttpBot": _go_cq_http,
    "serverChan": lambda fields: f"schan://{fields.quoted('serverChanKey')}",
    "pushDeer": _push_deer,
    "bark": _bark,
    "chat": _synology,
    "telegramBot": _telegram,
    "dingtalkBot": _dingtalk,
    "weWorkBot": lambda fields: f"wecombot://{fields.quoted('weWorkBotKey')}",
    "weWorkApp": _we_work_app,
    "pushPlus": _push_plus,
    "email": _email,
    "pushMe": lambda fields: f"pushme://{fields.quoted('pushMeKey')}",
    "lark": _lark,
    "wxPusherBot": _wx_pusher,
    "webhook": lambda fields: json.dumps({name: fields.get(name) for name in _WEBHOOK_FIELDS}),
}
