"""Valid rows and batches, built from docs/formats.md alone."""

import json
from hashlib import sha256
from uuid import uuid4

from tests.support.sql.database import NOW

DIGESTS = ("plan", "inventory", "decision_set", "receipt", "authorization_file")
NO_ENVIRONMENT = '{"secretRef":null}'


def canonical(document):
    return json.dumps(document, ensure_ascii=False, separators=(",", ":"), sort_keys=True)


def digest(domain, *lines):
    return sha256("\n".join([f"cronledger/{domain}@v1", *map(str, lines)]).encode()).digest()


def mutation_id(batch_id, ordinal, index):
    uuid = bytearray(digest("revision-mutation", batch_id, ordinal, index)[:16])
    uuid[6], uuid[8] = uuid[6] & 0x0F | 0x40, uuid[8] & 0x3F | 0x80
    return bytes(uuid)


def _spec_json(columns):
    def key(column):
        first, *others = column.removesuffix("_json").split("_")
        return first + "".join(map(str.title, others))

    return canonical(
        {key(c): json.loads(v) if c.endswith("_json") else v for c, v in columns.items()}
    )


def execution(**changes):
    """The columns of an execution revision, with the JSON that they make."""
    unset = "account_variable account_list timeout_ms before_hook after_hook work_dir log_name"
    columns = dict.fromkeys(unset.split()) | {
        "kind": "direct",
        "command": "job.js",
        "args_json": "[]",
        "mode": "plain",
        "overlap": "allow",
    }
    spec_json = changes.pop("spec_json", None) or _spec_json(columns | changes)
    return columns | changes | {"spec_json": spec_json}


def schedule(**changes):
    columns = {
        "kind": "cron",
        "expression": "0 8 * * *",
        "timezone": "Asia/Shanghai",
        "misfire_policy": "skip",
    }
    spec_json = changes.pop("spec_json", None) or _spec_json(columns | changes)
    return columns | changes | {"spec_json": spec_json}


def task_digest(project_id, task_id, name, labels_json, spec_json, recipe_json=NO_ENVIRONMENT):
    return digest("task", project_id, task_id, name, "true", labels_json, spec_json, recipe_json)


def trigger_digest(project_id, task_id, number, task_revision, spec_json):
    trigger_id = f"{task_id}:cron:{number}"
    return digest("trigger", project_id, trigger_id, task_revision, "true", spec_json)


class Batch:
    """Three rows, of which the first two are adopted."""

    def __init__(self, db, legacy_ids=(1, 2), subject="admin", **changes):
        self.db, self.legacy_ids, self.subject = db, legacy_ids, subject
        self.facts = {
            "mutation_id": str(uuid4()),
            "decision_id": str(uuid4()),
            "project_id": "p",
            "profile": db.profile,
            **{f"{name}_digest": sha256(name.encode()).digest() for name in DIGESTS},
            "row_count": len(legacy_ids) + 1,
            "task_count": len(legacy_ids),
            "trigger_count": len(legacy_ids),
            "skipped_count": 1,
        } | changes
        self.id, self.project_id = self.facts["mutation_id"], self.facts["project_id"]
        self.tasks, self.triggers, self.subscriptions = [], [], 0

    @property
    def audit_key(self):
        return self.db.value("select audit_key from audit_events where event_id = ?", self.id)

    def begin(self, **changes):
        now = self.db.value("select now_ms from clock")
        arguments = {
            "subject_id": self.subject,
            "reviewer_id": self.subject,
            "project_version": 1,
            "binding_version": 1,
            "issued_at_ms": now - 1000,
            "expires_at_ms": now + 60_000,
            "started_at_ms": now,
        }
        return self.db.call("begin_adoption", **self.facts | arguments | changes)

    def task(self, ordinal, legacy_id, name="job", labels_json="{}", **changes):
        spec_json = changes.pop("spec_json", execution()["spec_json"])
        content = (self.project_id, f"legacy-cron:{legacy_id}", name, labels_json, spec_json)
        return {
            "row_ordinal": ordinal,
            "legacy_id": legacy_id,
            "legacy_created_at": None,
            "source_digest": bytes(32),
            "disposition": "adopt",
            "subscription_id": None,
            "name": name,
            "enabled": True,
            "labels_json": labels_json,
            "spec_json": spec_json,
            "mutation_id": mutation_id(self.id, ordinal, 0),
            "content_digest": task_digest(*content),
        } | changes

    def trigger(self, ordinal, legacy_id, number=1):
        spec_json = schedule()["spec_json"]
        content = (self.project_id, f"legacy-cron:{legacy_id}", number, 1, spec_json)
        return {
            "row_ordinal": ordinal,
            "trigger_no": number,
            "spec_json": spec_json,
            "mutation_id": mutation_id(self.id, ordinal, number),
            "content_digest": trigger_digest(*content),
        }

    def write_rows(self):
        self.tasks = [self.task(*row) for row in enumerate(self.legacy_ids, 1)]
        self.triggers = [self.trigger(*row) for row in enumerate(self.legacy_ids, 1)]
        self.db.feed("adopt_task", self.tasks)
        self.db.feed("adopt_trigger", self.triggers)

    def add_subscription(self, subscription_id=1, **changes):
        fields = "alias blacklist branch dependences extensions kind name schedule url whitelist"
        spec = dict.fromkeys(fields.split()) | {"enabled": True} | changes
        row = {"subscription_id": subscription_id, "legacy_created_at": None}
        self.db.feed("adopt_subscription", [row | {"spec_json": canonical(spec)}])
        self.subscriptions += 1

    def sealing(self, **changes):
        facts = self.facts | changes
        sets = [
            sha256(b"".join(row["content_digest"] for row in rows)).digest()
            for rows in (self.tasks, self.triggers)
        ]
        lines = [v.hex() if isinstance(v, bytes) else v for v in (*facts.values(), *sets)]
        others = {
            "subscription_count": self.subscriptions,
            "last_legacy_id": 3,
            "awaits_envs": True,
        }
        return {"publication_digest": digest("publication", *lines)} | others | facts

    def seal(self, **changes):
        self.db.call("seal_adoption", **self.sealing(**changes))

    def publish(self, **changes):
        self.begin(**changes)
        self.write_rows()
        self.seal()

    # Rows for the base tables, valid as they stand while the batch is open.

    def key_of(self, legacy_id):
        query = "select task_key from tasks where task_id = ?"
        return self.db.value(query, f"legacy-cron:{legacy_id}")

    def ledger_row(self, **changes):
        return {"audit_key": self.audit_key, "created_at_ms": NOW} | self.sealing(**changes)

    def task_revision_row(self, **changes):
        row = {
            "task_key": 900,
            "revision": 1,
            "project_id": self.project_id,
            "task_id": "legacy-cron:3",
            "name": "job",
            "labels_json": "{}",
            "enabled": True,
            "execution_key": self.db.value("select min(execution_key) from execution_revisions"),
            "recipe_key": self.db.value("select min(recipe_key) from context_recipes"),
            "mutation_id": mutation_id(self.id, 3, 0),
            "audit_key": self.audit_key,
        } | changes
        content = (row[key] for key in ("project_id", "task_id", "name", "labels_json"))
        return {"content_digest": task_digest(*content, execution()["spec_json"])} | row

    def provenance_row(self, **changes):
        return {
            "task_key": 900,
            "audit_key": self.audit_key,
            "row_ordinal": 3,
            "legacy_id": 3,
            "source_digest": bytes(32),
            "disposition": "adopt",
        } | changes

    def trigger_revision_row(self, spec=None, **changes):
        row = {
            "task_key": self.key_of(1),
            "trigger_no": 2,
            "revision": 1,
            "task_revision": 1,
            "enabled": True,
            **(spec or schedule()),
        } | changes
        content = (row[key] for key in ("trigger_no", "task_revision", "spec_json"))
        return {
            "mutation_id": mutation_id(self.id, 1, row["trigger_no"]),
            "content_digest": trigger_digest(self.project_id, "legacy-cron:1", *content),
        } | row
