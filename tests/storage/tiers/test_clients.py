import base64
import json
import shutil
import ssl
import subprocess
import sys

import pytest

from siltmq._errors import StartupError
from siltmq._storage.tiers.cloud import open_store
from siltmq._storage.tiers.store import StoreError
from tests.storage.tiers.objects import on_uvloop
from tests.support.scripted_http import Answer, ScriptedServer


def seven_bytes(heard):
    return Answer(headers=[("Content-Length", 7)])


@pytest.fixture
def server(monkeypatch):
    with ScriptedServer(seven_bytes) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        yield server


def refusal(url):
    with pytest.raises(StartupError) as caught:
        open_store(url)
    assert "\n" not in str(caught.value)
    return str(caught.value)


def test_opening_makes_no_request(server):
    assert open_store("s3://bucket/some/prefix/").url == "s3://bucket/some/prefix"
    assert server.heard == []


@pytest.mark.parametrize("variable", ["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"])
@on_uvloop
async def test_each_spelling_of_a_plain_endpoint_beats_the_vaguer_ones(
    server, monkeypatch, variable
):
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    with ScriptedServer(seven_bytes) as other:
        for each in ("AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
            monkeypatch.setenv(each, server.url + "/" if each == variable else other.url)
            if each == variable:
                break
        assert await open_store("s3://bucket/pre/fix").size("a/b") == 7
    assert [heard.path for heard in server.heard] == ["/bucket/pre/fix/a/b"]


@pytest.mark.parametrize(
    ("variables", "region"),
    [
        ({}, "us-east-1"),
        ({"AWS_DEFAULT_REGION": "eu-west-1"}, "eu-west-1"),
        ({"AWS_DEFAULT_REGION": "eu-west-1", "AWS_REGION": "ap-south-1"}, "ap-south-1"),
    ],
)
@on_uvloop
async def test_requests_are_signed_for_the_region_and_session(
    server, monkeypatch, variables, region
):
    monkeypatch.delenv("AWS_REGION")
    for name, value in (variables | {"AWS_SESSION_TOKEN": "the-token"}).items():
        monkeypatch.setenv(name, value)
    await open_store("s3://bucket").size("a")
    assert f"/{region}/s3/" in server.heard[0].headers["Authorization"]
    assert server.heard[0].headers["x-amz-security-token"] == "the-token"


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl")
@on_uvloop
async def test_a_private_certificate_is_trusted_only_through_the_ca_bundle(monkeypatch, tmp_path):
    certificate, key = tmp_path / "certificate.pem", tmp_path / "key.pem"
    make_certificate(certificate, key)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with ScriptedServer(seven_bytes, tls) as server:
        monkeypatch.setenv("AWS_ENDPOINT_URL", server.url)
        with pytest.raises(StoreError, match="Certificate"):
            await open_store("s3://bucket").size("a")
        monkeypatch.setenv("AWS_CA_BUNDLE", str(certificate))
        assert await open_store("s3://bucket").size("a") == 7


def make_certificate(certificate, key):
    options = "req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test"
    options += " -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    command = ["openssl", *options.split(), "-out", certificate, "-keyout", key]
    subprocess.run(command, check=True, capture_output=True)


@on_uvloop
async def test_an_az_url_reaches_its_container(server, monkeypatch):
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_NAME", "account")
    monkeypatch.setenv("AZURE_STORAGE_ACCOUNT_KEY", base64.b64encode(b"a test key").decode())
    monkeypatch.setenv("AZURE_STORAGE_ENDPOINT", server.url)
    assert await open_store("az://container/prefix").size("a") == 7
    assert server.heard[0].path == "/container/prefix/a"


@on_uvloop
async def test_a_gs_url_reaches_its_bucket(server, monkeypatch):
    account = {"private_key": "", "private_key_id": "", "client_email": "", "disable_oauth": True}
    account["gcs_base_url"] = server.url
    monkeypatch.setenv("GOOGLE_SERVICE_ACCOUNT_KEY", json.dumps(account))
    monkeypatch.setenv("GOOGLE_BASE_URL", server.url)
    assert await open_store("gs://bucket/prefix").size("a") == 7
    assert server.heard[0].path == "/bucket/prefix%2Fa"


@pytest.mark.parametrize(
    ("url", "advice"),
    [
        ("bucket/prefix", "must start with s3://"),
        ("http://127.0.0.1:1/bucket", "AWS_ENDPOINT_URL"),
        ("memory:///", "must start with s3://"),
        ("s3://bucket/a\nb", "must start with s3://"),
        ("s3://", "needs a bucket"),
        ("s3://host:9000/bucket", "needs a bucket"),
        ("s3://[", "not a URL"),
        ("s3://bucket/a//b", "can't use"),
        ("file://relative/path", "absolute path"),
        ("file:///dev/null/cold", "can't use"),
    ],
)
def test_a_bad_url_is_refused_with_advice(url, advice):
    assert advice in refusal(url)


@pytest.mark.parametrize("url", ["s3://key:hunter/22@bucket/a", "az://container/a?sig=hunter22"])
def test_a_url_with_a_secret_is_refused_and_not_repeated(url):
    assert "hunter" not in refusal(url)


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("AWS_ENDPOINT_URL", "127.0.0.1:9000"),
        ("AWS_ENDPOINT_URL", "http://127.0.0.1:99999"),
        ("AWS_ENDPOINT_URL", "http://me:hunter22@127.0.0.1"),
        ("AWS_ENDPOINT_URL_S3", ""),
        ("AWS_ACCESS_KEY_ID", "hunter22\n"),
        ("AWS_REGION", "us east"),
    ],
)
def test_a_bad_variable_is_named_and_not_repeated(monkeypatch, variable, value):
    monkeypatch.setenv(variable, value)
    message = refusal("s3://bucket")
    assert variable in message
    assert "hunter" not in message


def test_half_a_pair_of_keys_is_refused(monkeypatch):
    monkeypatch.delenv("AWS_SECRET_ACCESS_KEY")
    assert "Missing SecretAccessKey" in refusal("s3://bucket")


def test_a_profile_is_refused_and_not_passed_over(monkeypatch):
    monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    monkeypatch.setenv("AWS_PROFILE", "production")
    assert "AWS_PROFILE is not read" in refusal("s3://bucket")


def test_a_missing_extra_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "obstore", None)
    assert "pip install 'siltmq[cloud]'" in refusal("s3://bucket")
