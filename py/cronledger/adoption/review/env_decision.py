"""Which of a panel's variables are migrated: the sheet, and the signed decision.

A variable that is skipped is still kept, encrypted and disabled, so no row is lost.
"""

import hashlib
import hmac
from collections.abc import Collection, Iterable
from pathlib import Path

from cronledger.adoption.review.dispositions import ADOPT, SKIP
from cronledger.adoption.review.sheet_lines import read_lines
from cronledger.adoption.review.signed_file import SignedFile, Terms, write_signed
from cronledger.keys.keyring import Key, Keyring
from cronledger.keys.private_files import create_private
from cronledger.model.canonical import canonical_json, digest, domain
from cronledger.model.environment import MAX_EFFECTIVE_BYTES, EnvRow, check_variables, variables
from cronledger.model.errors.refusal import Refusal

_PURPOSE = "env-decision"
_FORMAT = "cronledger/env-sheet@v1"
_HEADER = """\
# sheet: {format}
# project: {project}
#
# Each line is a variable, by the id of its oldest row. Change the first word to decide it.
#
#   adopt  tasks get it
#   skip   it is kept, encrypted and disabled
#
# Then run: cronledger env sign SHEET SOURCE -o DECISION

"""


def skipping(rows: Iterable[EnvRow], names: Collection[str]) -> list[EnvRow]:
    return [row._replace(enabled=False, skipped=True) if row.name in names else row for row in rows]


def fault_of(rows: Iterable[EnvRow]) -> str | None:
    """The code that keeps one variable's rows from being migrated, if any."""
    try:
        check_variables(rows)
    except Refusal as refusal:
        return refusal.code
    return None


def by_name(rows: Iterable[EnvRow]) -> dict[str, list[EnvRow]]:
    """The active rows of each variable."""
    grouped: dict[str, list[EnvRow]] = {}
    for row in rows:
        if row.is_active:
            grouped.setdefault(str(row.name), []).append(row)
    return grouped


def _by_oldest_id(rows: list[EnvRow]) -> dict[int, tuple[str, list[EnvRow]]]:
    return {min(row.id for row in own): (name, own) for name, own in by_name(rows).items()}


def write_env_sheet(path: Path, project_id: str, rows: list[EnvRow]) -> None:
    with create_private(path) as file:
        file.write(_HEADER.format(format=_FORMAT, project=project_id).encode())
        for row_id, (name, own) in sorted(_by_oldest_id(rows).items()):
            fault = fault_of(own)
            remarks = [f"{len(own)} rows"] if len(own) > 1 else []
            if fault:
                remarks.append(fault)
            comment = f"{name} ({', '.join(remarks)})" if remarks else name
            file.write(f"{SKIP if fault else ADOPT:<5} {row_id:<4} # {comment}\n".encode())


def read_env_sheet(path: Path, rows: list[EnvRow]) -> tuple[str, set[str]]:
    """The Project, and the names to skip."""
    sheet = read_lines(path, _FORMAT, ("project",), (ADOPT, SKIP))
    listed = _by_oldest_id(rows)
    if missing := listed.keys() - sheet.dispositions.keys():
        raise Refusal("sheet_decision_missing", row=min(missing))
    if unknown := sheet.dispositions.keys() - listed.keys():
        raise Refusal("sheet_row_unknown", row=min(unknown))
    skipped = {listed[row_id][0] for row_id, word in sheet.dispositions.items() if word == SKIP}
    return sheet.header["project"], skipped


def source_digest(rows: list[EnvRow], salt: str) -> str:
    hashed = hashlib.sha256(domain("env-source") + salt.encode())
    for row in rows:
        hashed.update(ascii(tuple(row)).encode())
    return hashed.hexdigest()


def source_facts(rows: list[EnvRow], skipped: Collection[str], salt: str) -> dict[str, object]:
    """What a plan says of its source, but for the decision's digest."""
    decided = skipping(rows, skipped)
    active = sum(row.is_active for row in decided)
    effective = variables(decided)
    return {
        "reconciliationBundleDigest": source_digest(rows, salt),
        "candidateSetDigest": digest("env-candidates", salt, canonical_json(effective)).hex(),
        "sourceRowCount": len(rows),
        "activeRowCount": active,
        "disabledRowCount": len(rows) - active,
        "effectiveBindingCount": len(effective),
    }


def _salt(key: Key, decision_id: str) -> str:
    """Only the signing key's holder can derive it, so the file's digests give away no value."""
    return hmac.new(key.secret, domain("env-salt") + decision_id.encode(), "sha256").hexdigest()


def write_env_decision(
    path: Path,
    keyring: Keyring,
    terms: Terms,
    rows: list[EnvRow],
    skipped: Collection[str],
    most_bytes: int = MAX_EFFECTIVE_BYTES,
) -> dict[str, object]:
    check_variables(skipping(rows, skipped), most_bytes)
    key = keyring.active()
    facts = source_facts(rows, skipped, _salt(key, terms.decision_id))
    lines = (f"{SKIP if name in skipped else ADOPT} {name}\n".encode() for name in by_name(rows))
    write_signed(path, key, _PURPOSE, terms, {}, lines, lambda: facts)
    return facts


class EnvDecision(SignedFile):
    def __init__(self, path: Path, keyring: Keyring) -> None:
        super().__init__(path, keyring, _PURPOSE)
        self.salt = _salt(self.key, self.terms.decision_id)

    def decided(self, rows: list[EnvRow]) -> list[EnvRow]:
        """The panel's rows with the skipped ones disabled, if they are still those signed for."""
        if source_digest(rows, self.salt) != self.receipt["reconciliationBundleDigest"]:
            raise Refusal("env_source_changed")
        decisions = (line.decode().split() for line in self.body())
        return skipping(rows, {name for word, name in decisions if word == SKIP})
