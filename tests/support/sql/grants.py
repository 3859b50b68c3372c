"""Grants, through their routines, on either engine."""

import json
from hashlib import sha256

SEALED = "ab" * 40


def digest(name):
    return sha256(name.encode()).hexdigest()


def variable(name, is_granted=True, holder="subscription/1"):
    return [holder, "variable", digest(name), is_granted, SEALED]


def begin_grants(db, operation="grant.set", subject="admin", project_id="p"):
    asked = {"project_id": project_id, "operation": operation, "target": "several"}
    return db.ask("begin_secret_change", subject, **asked)


def put_grants(db, *grants, **how):
    begin_grants(db, **how)
    db.call("put_grants", grants_json=json.dumps(grants))


def note_asks(db, name, is_withheld=True):
    asks = json.dumps([[digest(name), is_withheld, SEALED]])
    db.call("note_asks", project_id="p", asker="subscription/1", asks_json=asks)
