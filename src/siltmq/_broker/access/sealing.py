"""Seals the secrets of access keys, which RocketMQ's signatures need as they are.

`auth.secrets.key.file` has a key on each line. The first seals and all open, so that the key can be
changed. A sealed secret is 8 bytes that identify the key, a nonce of 12, and AES-256-GCM's output.
"""

import hashlib
import hmac
import secrets
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from siltmq._config import Settings
from siltmq._errors import ErrorCode, RefusedError, StartupError

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

SETTING = "auth.secrets.key.file"
_ID_BYTES = 8
_NONCE_BYTES = 12
_MIN_KEY_CHARACTERS = 32
_MAX_FILE_BYTES = 64 << 10


class Seals:
    def __init__(self, settings: Settings) -> None:
        """Raises StartupError."""
        self._ciphers: dict[bytes, AESGCM] = {}
        if not settings.auth_secrets_key_file:
            return
        from cryptography.hazmat.primitives.ciphers import aead  # it is slow to import

        data = [*settings.log_dirs, *filter(None, [settings.tier_warm_dir])]
        for line in _read_keys(Path(settings.auth_secrets_key_file), data):
            key_id = hmac.digest(line, b"siltmq key id", hashlib.sha256)[:_ID_BYTES]
            self._ciphers[key_id] = aead.AESGCM(hmac.digest(line, b"siltmq seal", hashlib.sha256))

    def seal(self, secret: bytes, owner: str) -> bytes:
        """It opens only for the same `owner`."""
        if not self._ciphers:
            message = f"access keys need {SETTING}, whose key seals their secrets"
            raise RefusedError(ErrorCode.POLICY_VIOLATION, message)
        key_id, cipher = next(iter(self._ciphers.items()))
        nonce = secrets.token_bytes(_NONCE_BYTES)
        return key_id + nonce + cipher.encrypt(nonce, secret, owner.encode())

    def open(self, sealed: bytes, owner: str) -> bytes | None:
        if (cipher := self._ciphers.get(sealed[:_ID_BYTES])) is None:
            return None
        from cryptography.exceptions import InvalidTag

        nonce, rest = sealed[_ID_BYTES:][:_NONCE_BYTES], sealed[_ID_BYTES + _NONCE_BYTES :]
        try:
            return cipher.decrypt(nonce, rest, owner.encode())
        except InvalidTag:
            return None

    def has_key_of(self, sealed: bytes) -> bool:
        return sealed[:_ID_BYTES] in self._ciphers

    def is_outdated(self, sealed: bytes) -> bool:
        """A key other than the first opens it."""
        return self.has_key_of(sealed) and sealed[:_ID_BYTES] != next(iter(self._ciphers))


def _read_keys(path: Path, data_directories: Sequence[Path]) -> list[bytes]:
    if any(path.resolve().is_relative_to(each.resolve()) for each in data_directories):
        raise StartupError(f"{SETTING} must lie outside the data directories")
    try:
        with path.open("rb") as file:
            keys = file.read(_MAX_FILE_BYTES).split()
    except OSError as error:
        raise StartupError(f"cannot read {SETTING} {path}: {error.strerror}") from None
    if not keys or any(len(key) < _MIN_KEY_CHARACTERS or not key.isascii() for key in keys):
        raise StartupError(
            f"each line of {SETTING} {path} must be a random key of at least"
            f" {_MIN_KEY_CHARACTERS} ASCII characters, as `openssl rand -hex 32` prints"
        )
    return keys
