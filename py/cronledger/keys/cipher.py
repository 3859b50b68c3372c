"""AES-256-GCM. Its library takes 7 MiB, so it is imported only where it is used."""

import os
from functools import lru_cache


def encrypt(key: bytes, nonce: bytes, plain: bytes, bound_to: bytes) -> bytes:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    return AESGCM(key).encrypt(nonce, plain, bound_to)


def decrypt(key: bytes, nonce: bytes, ciphertext: bytes, bound_to: bytes) -> bytes:
    """Empty unless it is authentic."""
    from cryptography.exceptions import InvalidTag
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    try:
        return AESGCM(key).decrypt(nonce, ciphertext, bound_to)
    except (InvalidTag, ValueError):
        return b""


@lru_cache(maxsize=4)
def decrypt_apart(key: bytes, nonce: bytes, ciphertext: bytes, bound_to: bytes) -> bytes:
    """The same in a child process, so that one that lives for months never loads the library."""
    reading, writing = os.pipe()
    with open(reading, "rb") as from_child:
        with open(writing, "wb") as to_parent:
            if not (child := os.fork()):
                try:
                    to_parent.write(decrypt(key, nonce, ciphertext, bound_to))
                    to_parent.flush()
                    os._exit(0)
                finally:
                    os._exit(1)
        plain = from_child.read()
    if os.waitpid(child, 0)[1]:
        raise ChildProcessError(0, "its environment could not be decrypted")
    return plain
