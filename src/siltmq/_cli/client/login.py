"""How a command proves who it is, and whom it trusts."""

import os
import ssl
import sys
from base64 import b64encode
from pathlib import Path

from siltmq._cli.client.options import Target
from siltmq._cli.status import CommandError
from siltmq._cli.terminal.prompts import ask_secret, read_secret
from siltmq._cli.terminal.text import printable


def authorization(target: Target, *, may_ask: bool = True) -> str | None:
    """The header's value. Either option puts the variables of the other aside."""
    user, token = target.user, target.token
    if not (user or token):
        user, token = os.environ.get("SILTMQ_USER"), _secret("SILTMQ_TOKEN")
    if user and token:
        raise CommandError("give a user or a token, and not both")
    if token:
        if not (token.isascii() and token.isprintable()):
            raise CommandError("the token has characters that no token has")
        return f"Bearer {token.strip()}"
    if not user:
        return None
    pair = user if ":" in user else f"{user}:{_password(user, may_ask)}"
    return f"Basic {b64encode(os.fsencode(pair)).decode()}"


def with_password(target: Target) -> Target:
    """For a command that asks several nodes, so that the password is typed once."""
    user = target.user or (None if target.token else os.environ.get("SILTMQ_USER"))
    if not user or ":" in user:
        return target
    return target._replace(user=f"{user}:{_password(user, may_ask=True)}")


def tls_context(target: Target) -> ssl.SSLContext:
    if target.key_file and not target.cert_file:
        raise CommandError("--key-file needs --cert-file")
    try:
        context = ssl.create_default_context(cafile=target.ca_file)
    except OSError as error:
        raise CommandError(f"--ca-file {target.ca_file}: {_flaw(error)}") from None
    try:
        if target.cert_file:
            context.load_cert_chain(target.cert_file, target.key_file)
    except OSError as error:
        raise CommandError(f"--cert-file or --key-file: {_flaw(error)}") from None
    return context


def _password(user: str, may_ask: bool) -> str:
    if password := _secret("SILTMQ_PASSWORD"):
        return password
    if not (may_ask and (sys.stdin.isatty() or sys.stderr.isatty())):
        raise CommandError(f"give {user}'s password in SILTMQ_PASSWORD or SILTMQ_PASSWORD_FILE")
    return ask_secret(f"Password of {printable(user)}: ")


def _secret(variable: str) -> str | None:
    path = os.environ.get(f"{variable}_FILE")
    return os.environ.get(variable) or (read_secret(Path(path)) if path else None)


def _flaw(error: OSError) -> str:
    if isinstance(error, ssl.SSLError):
        return "it is not the PEM that is needed, or the key is another certificate's"
    return error.strerror or str(error)
