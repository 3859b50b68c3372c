"""Why a delivery failed. Only codes are passed on: a library's words may quote the address."""

_CAUSES = {
    "url_not_accepted": "Apprise does not accept the URL",
    "webhook_not_json": "a webhook is a JSON object of texts",
    "webhook_url_invalid": "its webhookUrl is no http or https URL",
    "webhook_method_unknown": "its webhookMethod is not GET, POST, PUT or PATCH",
    "webhook_type_unknown": "its webhookContentType is not JSON, a form or plain text",
    "webhook_header_invalid": "its webhookHeaders are not lines of NAME: VALUE",
    "webhook_has_no_text": "neither its URL nor its body has $title or $content",
    "unreachable": "its server could not be reached",
    "certificate_rejected": "its server's certificate is not trusted",
    "timed_out": "it did not answer in time",
    "not_delivered": "the service did not take the message",
    "apprise_missing": "Apprise is not installed",
    "sender_failed": "the process that sends it could not start, or died",
    "lease_ended": "whoever was sending it was not heard of again",
    "channel_removed": "the channel was removed",
}


class Undelivered(Exception):
    def __init__(self, code: str) -> None:
        self.code = code


def cause_of(code: str) -> str:
    if code.startswith("http_"):
        return f"its server answered with status {code.removeprefix('http_')}"
    return _CAUSES.get(code, f"its address could not be read ({code})")
