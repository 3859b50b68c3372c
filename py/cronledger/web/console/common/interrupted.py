"""A form that has outlived its session is never carried out, and its text is not lost.

Its fields travel through the login page. The form is then shown with them, to be sent again.
"""

import json
from contextlib import suppress

from flask import request

from cronledger.web.bodies import load_json
from cronledger.web.console.common import cookies
from cronledger.web.console.common.pages import PAGES, Needs


def can_be_shown_again() -> bool:
    """Returns whether the posted form can be shown again. A form with a password cannot."""
    page = PAGES.get((str(request.endpoint), "GET"))
    if request.method != "POST" or page is None or isinstance(page.needs, Needs):
        return False
    return cookies.is_from_here() and ("seen" in request.form or "kept" in request.form)


def packed_fields() -> str:
    return request.form.get("kept") or json.dumps(request.form.to_dict())


def typed_fields() -> dict[str, str]:
    with suppress(ValueError, AttributeError):
        return {name: str(text) for name, text in load_json(request.form.get("kept", "")).items()}
    return request.form.to_dict()
