"""The built-in notify.py. The node sends the message, and words the line for the log.

It has the names of the panel's, which scripts import. This may be any Python 3.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable

from task_qlapi import Client  # type: ignore[import-not-found]

# Scripts look these up. None is read from the environment, since a channel has its own key.
_OF_SERVICES = """
    AIBOTK_KEY AIBOTK_NAME AIBOTK_TYPE BARK_ARCHIVE BARK_GROUP BARK_ICON BARK_LEVEL BARK_PUSH
    BARK_SOUND BARK_URL CHAT_TOKEN CHAT_URL CHRONOCAT_QQ CHRONOCAT_TOKEN CHRONOCAT_URL
    DD_BOT_SECRET DD_BOT_TOKEN DEER_KEY DEER_URL FSKEY FSSECRET GOBOT_QQ GOBOT_TOKEN GOBOT_URL
    GOTIFY_PRIORITY GOTIFY_TOKEN GOTIFY_URL IGOT_PUSH_KEY NTFY_ACTIONS NTFY_PASSWORD NTFY_PRIORITY
    NTFY_TOKEN NTFY_TOPIC NTFY_URL NTFY_USERNAME OPENILINK_APP_TOKEN OPENILINK_CONTEXT_TOKEN
    OPENILINK_HUB_URL PUSHME_KEY PUSHME_URL PUSH_KEY PUSH_PLUS_CALLBACKURL PUSH_PLUS_CHANNEL
    PUSH_PLUS_TEMPLATE PUSH_PLUS_TO PUSH_PLUS_TOKEN PUSH_PLUS_USER PUSH_PLUS_WEBHOOK QMSG_KEY
    QMSG_TYPE QYWX_AM QYWX_KEY QYWX_ORIGIN SMTP_EMAIL SMTP_EMAIL_TO SMTP_NAME SMTP_PASSWORD
    SMTP_SERVER SMTP_SSL TG_API_HOST TG_BOT_TOKEN TG_PROXY_AUTH TG_PROXY_HOST TG_PROXY_PORT
    TG_USER_ID WEBHOOK_BODY WEBHOOK_CONTENT_TYPE WEBHOOK_HEADERS WEBHOOK_METHOD WEBHOOK_URL
    WE_PLUS_BOT_RECEIVER WE_PLUS_BOT_TOKEN WE_PLUS_BOT_VERSION WXPUSHER_APP_TOKEN
    WXPUSHER_SPT_LIST WXPUSHER_TOPIC_IDS WXPUSHER_UIDS
""".split()
_SOCKET, _TOKEN = os.environ.get("TASK_API_SOCKET"), os.environ.get("TASK_API_TOKEN")
_last_message = None

push_config: dict[str, object] = dict.fromkeys(_OF_SERVICES, "")
push_config.update(HITOKOTO=False, CONSOLE=False)


def send(title: str, content: str, ignore_default_config: bool = False, **kwargs: object) -> None:
    """Sends it through each of the Project's channels. It never raises."""
    settings = kwargs if kwargs and ignore_default_config else {**push_config, **kwargs}
    if content and _is_on(settings.get("CONSOLE")):
        console(title, content)
    _hand_to_the_node(title, content, settings)


def console(title: str, content: str, **_: object) -> None:
    print(f"{title}\n\n{content}")


def _send_once(title: str, content: str, **kwargs: object) -> None:
    """Sends a message unless it was just sent, since a script may call each service in turn."""
    if _last_message != (title, content):
        _hand_to_the_node(title, content, {**push_config, **kwargs})


aibotk = bark = chat = chronocat = custom_notify = dingding_bot = feishu_bot = _send_once
go_cqhttp = gotify = ntfy = openilink = pushdeer = pushme = pushplus_bot = qmsg_bot = _send_once
smtp = telegram_bot = wecom_app = wecom_bot = weplus_bot = wxpusher_bot = wxpusher_spt = _send_once
iGot = serverJ = _send_once  # noqa: N816


def add_notify_function() -> list[Callable[[str, str], None]]:
    return [console, _send_once] if _is_on(push_config.get("CONSOLE")) else [_send_once]


def one() -> str:
    """Returns no quotation. The panel's function fetches one from the internet."""
    return ""


def main() -> None:
    send("cronledger", "notify.py works.")


def _is_on(switch: object) -> bool:
    return bool(switch) and str(switch).lower() != "false"


def _hand_to_the_node(title: object, content: object, settings: dict[str, object]) -> None:
    global _last_message
    _last_message = title, content
    try:
        if not _SOCKET:
            raise OSError("This process cannot reach its node.")
        message = {
            "title": "" if title is None else str(title),
            "content": str(content or ""),
            "needsContent": True,
            "settings": [name for name in _OF_SERVICES if settings.get(name)],
            "skippedTitles": os.environ.get("SKIP_PUSH_TITLE"),
            "language": os.environ.get("QL_LANG"),
        }
        line = Client(_SOCKET, _TOKEN).call("notify", message)["message"]
    except Exception as error:
        line = "The message was not sent. " + str(error).replace("2 UNKNOWN: ", "")
    print(f"cronledger: {line}", file=sys.stderr)


if __name__ == "__main__":
    main()
