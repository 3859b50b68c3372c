"""Decisions, backups and SecretRefs have one valid form, and no changed one is accepted."""

import base64
import io
import json
import random
from pathlib import Path

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from cronledger.adoption.review.decision import Decision
from cronledger.keys import sealed_file
from cronledger.keys.home import Home
from cronledger.keys.keyring import Keyring
from cronledger.keys.passwords import derive_keys
from cronledger.keys.secret_ref import SecretRef
from cronledger.model.errors.refusal import Refusal
from tests.faults.generated import SECRET, SPLICES, assert_refused_as, fuzz, spliced, words
from tests.support.driver import Driver
from tests.support.panels import example_panel

NO_CHANGE = [(0, 0, b"")]
CHUNK = 64 * 1024


@pytest.fixture(scope="module")
def signed(tmp_path_factory):
    cli = Driver(tmp_path_factory.mktemp("fuzz"))
    cli.ok("init")
    return cli, cli.decision(example_panel(cli.folder / "panel")).read_bytes()


@fuzz
@example(splices=NO_CHANGE)
@given(splices=SPLICES)
def test_no_changed_decision_is_accepted(signed, splices):
    cli, decision = signed
    (path := cli.folder / "decision").write_bytes(changed := spliced(decision, splices))
    try:
        with Decision(path, Keyring(Home(cli.home), "decision")):
            assert changed == decision
    except Refusal as refusal:
        assert changed != decision
        faults = ("malformed", "truncated", "key_unknown", "signature_invalid")
        assert_refused_as(refusal, *(f"decision_{fault}" for fault in faults))


@pytest.fixture(scope="module")
def seal():
    """Stretching would take all the time, so it is cheap here, whatever the salt."""

    def quickly(passphrase, _):
        return derive_keys(passphrase, "scrypt 16 1 1 salt")

    def sealed(plain):
        with sealed_file.sealing(file := io.BytesIO(), SECRET) as stream:
            stream.write(plain)
        return file.getvalue()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sealed_file, "derive_keys", quickly)
        yield sealed


def unsealed(data):
    file, path = io.BytesIO(data), Path("backup")
    return sealed_file.Unsealing(file, path, sealed_file.read_header(file, path), SECRET).read()


@fuzz
@given(chunks=st.integers(0, 3), more=st.integers(-2, 2) | st.integers(0, CHUNK))
def test_a_backup_of_any_length_comes_back(seal, chunks, more):
    plain = random.Random(more).randbytes(max(0, chunks * CHUNK + more))
    assert unsealed(seal(plain)) == plain


@fuzz
@given(splices=SPLICES)
def test_no_changed_backup_is_accepted(seal, splices):
    sealed = seal(plain := bytes(150_000))
    changed = spliced(sealed, splices)
    try:
        assert (unsealed(changed), changed) == (plain, sealed)
    except Refusal as refusal:
        assert changed != sealed
        assert_refused_as(refusal, "backup_unknown", "backup_damaged")


@fuzz
@given(words(*"ap-1"), words(*'a/"\\ ?>签'), st.integers(1, 2**53))
def test_a_secret_ref_has_its_parts(project, name, version):
    fields = {"projectId": project, "name": name, "version": version}
    encoded = json.dumps(fields, ensure_ascii=False, separators=(",", ":")).encode()
    text = "qlsecret:v1:" + base64.urlsafe_b64encode(encoded).decode().rstrip("=")
    assert SecretRef.parse(text) == (project, name, version)
    assert str(SecretRef(project, name, version)) == text


@fuzz
@given(SPLICES)
def test_a_secret_ref_has_one_spelling(splices):
    text = spliced(str(SecretRef("p", "environment", 12)).encode(), splices).decode("latin-1")
    try:
        said = str(SecretRef.parse(text))
    except ValueError as error:
        said = str(error)
    assert said in (text, "not a canonical SecretRef with a version")
