"""Stretching a password with scrypt, and a second factor's one-time codes."""

import base64
import hashlib
import hmac
import secrets
import unicodedata
from typing import TYPE_CHECKING, NamedTuple

from cronledger.keys.cipher import decrypt, encrypt
from cronledger.model.errors.refusal import Refusal

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.twofactor.totp import TOTP

SHORTEST, LONGEST = 8, 1024
_COSTS = "scrypt 32768 8 3"  # 32 MiB, which a router can spare
_STEP_SECONDS, _NONCE_BYTES = 30, 12
_PURPOSE = b"cronledger/second-factor@v1"


class DerivedKeys(NamedTuple):
    secret: str  # what the store judges
    key: bytes  # for the second factor. The store never sees it.

    def __repr__(self) -> str:
        return "DerivedKeys(…)"

    def seal(self, second_factor: bytes) -> bytes:
        nonce = secrets.token_bytes(_NONCE_BYTES)
        return nonce + encrypt(self.key, nonce, second_factor, _PURPOSE)

    def open(self, sealed: bytes) -> bytes:
        return decrypt(self.key, sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], _PURPOSE)


def is_acceptable(password: str) -> bool:
    return SHORTEST <= len(password) <= LONGEST and password.isprintable()


def check_password(password: str) -> None:
    if not is_acceptable(password):
        raise Refusal("password_invalid")


def new_kdf_params() -> str:
    return f"{_COSTS} {secrets.token_hex(16)}"


def derive_keys(password: str, kdf_params: str) -> DerivedKeys:
    """Phones and terminals may compose one accented letter differently."""
    _, n, r, p, salt = kdf_params.split()
    given = unicodedata.normalize("NFKC", password).encode(errors="replace")
    both = hashlib.scrypt(given, salt=salt.encode(), n=int(n), r=int(r), p=int(p), maxmem=2**27)
    return DerivedKeys(both[:32].hex(), both[32:])


def new_second_factor() -> str:
    """Makes a key in the form that an authenticator takes."""
    return base64.b32encode(secrets.token_bytes(20)).decode()


def second_factor_of(text: str) -> bytes:
    try:
        key = base64.b32decode(text)
    except ValueError:
        key = b""
    if len(key) != 20:
        raise Refusal("code_rejected")
    return key


def provisioning_uri(second_factor: bytes, user: str) -> str:
    return _totp(second_factor).get_provisioning_uri(user, "cronledger")


def step_of_code(second_factor: bytes, code: str, now_ms: int) -> int | None:
    """The half-minute that the code is for, if that is this one or a neighbour."""
    now = now_ms // 1000 // _STEP_SECONDS
    typed = "".join(code.split()).encode(errors="replace")
    for step in (now, now - 1, now + 1):
        if hmac.compare_digest(_totp(second_factor).generate(step * _STEP_SECONDS), typed):
            return step
    return None


def _totp(key: bytes) -> "TOTP":
    # Only here, since the library takes 7 MiB.
    from cryptography.hazmat.primitives.hashes import SHA1
    from cryptography.hazmat.primitives.twofactor.totp import TOTP

    return TOTP(key, 6, SHA1(), _STEP_SECONDS)
