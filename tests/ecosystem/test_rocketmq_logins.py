"""The RocketMQ clients that tests/rocketmq/security/ has no time for, on a locked broker."""

import pytest

from tests.rocketmq.mqadmin.admin_shell import Admin, AdminShell
from tests.rocketmq.security import real_clients
from tests.rocketmq.security.premises import OWNER, Premises, key_of, wrong_key_of
from tests.support import access, programs

pytestmark = [pytest.mark.long, pytest.mark.timeout(400)]


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    settings = access.LOCKED | {"rocketmq.delay.levels": "100ms"}
    with Premises(tmp_path_factory.mktemp("locked"), settings) as site:
        site.add_user(OWNER)
        yield site


@pytest.mark.parametrize(
    ("pom", "encoding"),
    [
        (programs.ROCKETMQ_4_CLIENT, "JSON"),
        (programs.ROCKETMQ_4_CLIENT, "ROCKETMQ"),
        (programs.ROCKETMQ_5_CLIENT, "JSON"),
        (programs.ROCKETMQ_5_CLIENT, "ROCKETMQ"),
    ],
    ids=["4-json", "4-binary", "5-json", "5-binary"],
)
def test_javas_classic_client(site, tmp_path, pom, encoding):
    assert (
        real_clients.run_classic_java(site, tmp_path, pom, encoding) == real_clients.CLASSIC_OUTPUT
    )


def test_javas_5x_client(site, tmp_path):
    output = real_clients.run_grpc_java(site, tmp_path)
    assert output == ["consumed sync", "refused UnauthorizedException"]


def test_mqadmin_signs_with_the_key_in_its_tools_file(site, tmp_path):
    def use(key):
        (tmp_path / "conf").mkdir(exist_ok=True)
        (tmp_path / "conf/tools.yml").write_text(f"accessKey: {key[0]}\nsecretKey: {key[1]}\n")

    site.create_topic("theirs", "default")
    use(key_of(OWNER))
    with AdminShell(tmp_path, site.broker.rocketmq_address) as shell:
        admin = Admin(shell, site.broker.rocketmq_address)
        admin("updateTopic -c DefaultCluster -t orders -r 1 -w 1")
        assert "SEND_OK" in admin("sendMessage -t orders -p hello -k k")
        assert "hello" in admin("printMsg -t orders")
        assert len(admin.rows("queryMsgByKey -t orders -k k")) == 1
        assert "orders" in (listed := admin("topicList").split())
        assert "theirs" not in listed
        assert "only an administrator" in admin.refusal(f"brokerStatus -b {admin.name_server}")
        use(wrong_key_of(OWNER))
        assert "signature is wrong" in admin.refusal("topicList")
