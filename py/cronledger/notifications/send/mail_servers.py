"""Which SMTP server a mail channel means."""

import re
from collections.abc import Mapping

from cronledger.model.tables import read_table
from cronledger.notifications.send.failures import Unfit

_HOST_AND_PORT = re.compile(r"((?>[\w-]{1,63}\.?)+):([0-9]{1,5})")
_AMAZON_REGION = re.compile(r"ses-([a-z]+(-[a-z]+)+-[0-9])")
TLS_PORT = 465


def mail_server(fields: Mapping[str, str]) -> tuple[str, int]:
    """Its host and port."""
    given = fields.get("emailService") or fields["emailUser"]
    name = given.rpartition("@")[2].lower().replace(" ", "")
    servers = read_table("notifications/send/mail_servers.toml")
    known = (at for at, names in servers.items() if name in names.split())
    if (server := _HOST_AND_PORT.fullmatch(next(known, name))) and 0 < int(server[2]) < 65536:
        return server[1], int(server[2])
    if region := _AMAZON_REGION.fullmatch(name):
        return f"email-smtp.{region[1]}.amazonaws.com", TLS_PORT
    if re.fullmatch(r"smtp(\.[\w-]{1,63})+", name):
        return name, TLS_PORT
    raise Unfit("mail_server_unknown", field="emailService")
