"""The RocketMQ clients that tests/rocketmq/security/ has no time for, on a locked broker."""

from contextlib import ExitStack

import pytest

from tests.rocketmq.mqadmin.admin_shell import Admin, AdminShell
from tests.rocketmq.security import real_clients
from tests.rocketmq.security.premises import OWNER, TENANT, Premises, key_of, wrong_key_of
from tests.support import access, programs
from tests.support.classic_consumers import heartbeat_body, join, pulled
from tests.support.observation import eventually
from tests.support.real_cluster import RealCluster
from tests.support.remoting import RemotingClient
from tests.support.rest import Api
from tests.support.rocketmq_grpc import Stubs, code_of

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


def test_clients_lose_nothing_to_rates_that_they_keep_passing(site, tmp_path):
    site.set_limits(TENANT, produce_bytes_per_s=800, fetch_bytes_per_s=300)
    try:
        output = real_clients.run_go(site, tmp_path)
        assert output == ["consumed one-way sync", "refused"]
        output = real_clients.run_classic_java(site, tmp_path, programs.ROCKETMQ_4_CLIENT, "JSON")
        assert output == real_clients.CLASSIC_OUTPUT
    finally:
        site.set_limits(TENANT, produce_bytes_per_s=None, fetch_bytes_per_s=None)


def test_a_tenants_key_works_on_every_node_until_it_is_removed(tmp_path):
    settings = access.QUICK | access.key_file(tmp_path) | {"half.first.check.ms": 200}
    options = {"rocketmq": True, "rocketmq_grpc": True}
    with RealCluster(tmp_path, settings=settings, **options) as cluster, ExitStack() as stack:
        admin, user = Api(cluster.nodes[1]), OWNER
        admin.post("tenants", name=TENANT)
        admin.post("users", name=user, tenant=TENANT)
        made = admin.post(f"users/{user}/keys")
        key = made["access_key"], made["secret_key"]
        clients = [
            stack.enter_context(RemotingClient(node.rocketmq_address, key=key))
            for node in cluster.nodes.values()
        ]
        clients[0].ok(17, {"topic": "t", "readQueueNums": 1, "writeQueueNums": 1, "perm": 6})
        for client in clients:
            eventually(lambda client=client: client.call(105, {"topic": "t"}).code == 0)
            client.send("t", b"plain")
        with RemotingClient(cluster.nodes[2].rocketmq_address, key=key) as gone:
            gone.send("t", b"half", 0, {"TRAN_MSG": "true"}, group="shop")
        clients[2].ok(34, body=heartbeat_body("heir", producers=["shop"]))
        verdict = {"producerGroup": "shop", "commitOrRollback": 8}
        clients[0].ok(37, clients[2].next_request().fields | verdict)
        expected = [b"plain"] * 3 + [b"half"]
        for number, client in enumerate(clients):
            join(client, f"c{number}", "g", {"t": "*"})
            assert [each.body for each in pulled(client, "t", wanted=None)] == expected
        with Stubs(cluster.nodes[3].rocketmq_grpc_address, key=key) as stubs:
            received = stubs.receive_some("t", "g5")
            assert [each.body for each in received] == expected
            assert code_of(stubs.ack("g5", *received)) == "OK"
        assert "t" not in cluster.topics()

        assert admin.ask("DELETE", f"users/{user}/keys/{key[0]}")[0] == 200
        for client in clients:
            with pytest.raises(ConnectionError):
                eventually(lambda client=client: client.next_request().code != 40)
        assert key[1] not in cluster.log
