"""Turns a URL and the environment into obstore clients, or says what is wrong with them."""

import os
import re
from collections.abc import Mapping
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple
from urllib.parse import unquote, urlsplit

from siltmq._errors import StartupError
from siltmq._storage.disk.local import make_private_directory

if TYPE_CHECKING:
    from obstore.store import ObjectStore as Client

_SETTING = "tier.cold.url"
_SCHEMES = ("s3", "gs", "az", "file")
_BUCKET = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]*")
_ENDPOINT = re.compile(r"https?://([\w.-]+|\[[\da-fA-F:.]+\])(?::(\d+))?(/[\w./~%-]*)?", re.ASCII)
# In each list the first one that is set counts.
_ENDPOINT_VARIABLES = {
    "s3": ("AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"),
    "gs": ("GOOGLE_BASE_URL",),
    "az": ("AZURE_STORAGE_ENDPOINT", "AZURE_ENDPOINT"),
}
# obstore puts these into URLs and headers unchecked, and panics over what can't be there.
_AWS_WORDS = ("AWS_ACCESS_KEY_ID", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_DEFAULT_REGION")
_SECRET_VARIABLE = re.compile(r"(AWS|AZURE|GOOGLE)_.*(KEY|SECRET|TOKEN).*")
_SHORTEST_SECRET = 6
_LONGEST_REASON = 400


class Patience(NamedTuple):
    """obstore retries lost connections, 5xx, 408 and 429, with exponential backoff and jitter."""

    attempt_s: int
    retries: int
    retrying_s: int  # A retry is not signed anew, so obstore wants this below five minutes.


def open_client(url: str, patience: Patience) -> "Client":
    """Makes no request."""
    scheme = _checked_scheme(url)
    try:
        from obstore import exceptions, store
    except ImportError:
        raise StartupError(f"{_SETTING} needs obstore: pip install 'siltmq[cloud]'") from None
    try:
        if directory := local_directory(url):
            make_private_directory(directory)  # obstore's own files are for all to read
            return store.LocalStore(directory)
        retries: Any = {
            "max_retries": patience.retries,
            "retry_timeout": timedelta(seconds=patience.retrying_s),
        }
        config, connection = _options(scheme, os.environ)
        connection["timeout"] = timedelta(seconds=patience.attempt_s)
        client: Client = store.from_url(
            url, config=config, client_options=connection, retry_config=retries
        )
    except (exceptions.BaseError, OSError, ValueError) as error:
        raise StartupError(f"can't use {_SETTING} {url}: {reason(error)}") from None
    return client


def local_directory(url: str) -> Path | None:
    parts = urlsplit(url)
    return Path(unquote(parts.path)) if parts.scheme == "file" else None


def reason(error: BaseException) -> str:
    """One line for the log. A store's refusal can quote the whole request, with its token."""
    text = str(error).partition("\n\nDebug source:")[0]
    text, _, body = re.sub(r"<\?xml.*?\?>", "", text).partition("<")
    text += ": ".join(re.findall(r"<(?:Code|Message)>([^<]*)", body))
    # A failure to connect gives its cause only among the details.
    causes = re.findall(r'message: "([^"]+)"|\b(TimedOut|InvalidCertificate)\b', str(error))
    if causes and not body:
        text += f" ({''.join(causes[-1])})"
    text = re.sub(r"\?\S+", "", text)
    for name, value in os.environ.items():
        if _SECRET_VARIABLE.fullmatch(name) and len(value) >= _SHORTEST_SECRET:
            text = text.replace(value, f"${name}")
    return " ".join(text.split())[:_LONGEST_REASON]


def _checked_scheme(url: str) -> str:
    try:
        parts = urlsplit(url)
    except ValueError:
        raise StartupError(f"{_SETTING} is not a URL such as s3://bucket/prefix") from None
    # The URL is logged and stored with the data, and this one may hold a secret.
    if "?" in url or "#" in url or (parts.scheme != "file" and "@" in url):
        raise StartupError(f"{_SETTING} takes no keys or options; set them in the environment")
    if parts.scheme not in _SCHEMES or not url.isprintable():
        raise StartupError(
            f"{_SETTING} must start with s3://, gs://, az:// or file://, not {url!r}; "
            "another S3 server's address goes in AWS_ENDPOINT_URL"
        )
    if parts.scheme == "file":
        if parts.netloc or not parts.path.startswith("/"):
            raise StartupError(f"{_SETTING} needs an absolute path, as in file:///mnt/cold: {url}")
    elif not _BUCKET.fullmatch(parts.netloc):
        raise StartupError(f"{_SETTING} needs a bucket, as in {parts.scheme}://bucket/path: {url}")
    return parts.scheme


def _options(scheme: str, environment: Mapping[str, str]) -> tuple[Any, Any]:
    """The store's and the connection's options, beyond the variables that obstore reads."""
    config: dict[str, object] = {}
    connection: dict[str, object] = {}
    if variable := next((v for v in _ENDPOINT_VARIABLES[scheme] if v in environment), None):
        endpoint = environment[variable]
        match = _ENDPOINT.fullmatch(endpoint)
        if not match or int(match[2] or 0) > 0xFFFF:
            raise StartupError(f"{variable} must be a URL such as https://host:9000, or not be set")
        # As with the AWS tools, naming a plain endpoint is consent enough.
        connection["allow_http"] = endpoint.startswith("http://")
    if scheme == "s3":
        _check_aws_variables(environment)
        if variable:
            config["endpoint"] = environment[variable]
        # Objects go one at a time, and not every S3 server has the bulk request.
        config["disable_bulk_delete"] = True
        if bundle := environment.get("AWS_CA_BUNDLE"):
            connection["root_certificate"] = Path(bundle).read_bytes()
    return config, connection


def _check_aws_variables(environment: Mapping[str, str]) -> None:
    for variable in _AWS_WORDS:
        if not re.fullmatch(r"[!-~]+", environment.get(variable, "unset")):
            raise StartupError(f"{variable} is empty or holds a space or a stray character")
    # Going on would use another identity than the one that the operator chose.
    if environment.get("AWS_PROFILE") and "AWS_ACCESS_KEY_ID" not in environment:
        raise StartupError(
            "AWS_PROFILE is not read: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, "
            "or unset it to use the machine's role"
        )
