import json

from siltmq import Broker
from tests.support.probes import http_get, produce


def test_a_sound_broker_is_healthy(siltmq_broker):
    status, body = http_get(f"{siltmq_broker.http_url}/healthz")
    assert (status, json.loads(body)) == (200, {"status": "ok", "problems": []})


def test_a_broker_with_a_damaged_shard_is_unhealthy_and_says_why(tmp_path):
    with Broker(tmp_path) as broker:
        produce(broker, "orders", b"one")
    (manifest,) = tmp_path.glob("shard-*/manifest")
    manifest.write_bytes(b"garbled")
    with Broker(tmp_path) as broker:
        status, body = http_get(f"{broker.http_url}/healthz")
        metrics = http_get(f"{broker.http_url}/metrics")[1]
    assert (status, json.loads(body)["status"]) == (503, "failing")
    assert str(manifest) in json.loads(body)["problems"][0]
    for name in ("unwritable_shards", "offline_shards", "offline_partitions"):
        assert f"\nsiltmq_{name} 1.0\n" in metrics
    assert "\nsiltmq_under_replicated_partitions 0.0\n" in metrics


def test_the_routes_are_described_and_no_page_loads_anything_from_outside(siltmq_broker):
    description = json.loads(http_get(f"{siltmq_broker.http_url}/openapi.json")[1])
    changes = "rebalance", "replicate", "throttle", "nodes/{node}/drain", "nodes/{node}/undrain"
    verbs = "receive", "acknowledge", "release", "extend", "reject", "reset", "dead-letters/resend"
    paths = description["paths"]
    assert {path: list(methods) for path, methods in paths.items()} == {
        **{path: ["get"] for path in ("/healthz", "/metrics", "/api/v1/cluster")},
        "/api/v1/topics/{topic}/messages": ["get", "post"],
        "/api/v1/topics/{topic}/traces": ["get"],
        "/api/v1/topics/{topic}/delayed": ["get"],
        "/api/v1/topics/{topic}/delayed/cancel": ["post"],
        "/api/v1/topics/{topic}/half": ["post", "get"],
        "/api/v1/topics/{topic}/half/{message_id}/commit": ["post"],
        "/api/v1/topics/{topic}/half/{message_id}/rollback": ["post"],
        "/api/v1/producer-groups/{group}/checks": ["post"],
        "/api/v1/topics": ["post", "get"],
        "/api/v1/topics/{topic}/partitions": ["get", "post"],
        "/api/v1/topics/{topic}/partitions/{partition}/messages": ["get"],
        "/api/v1/topics/{topic}/read": ["post"],
        "/api/v1/topics/{topic}/groups": ["get"],
        "/api/v1/groups/{group}/members": ["get"],
        **{f"/api/v1/{name}": ["get"] for name in ("groups", "held", "dead-letters", "storage")},
        "/api/v1/storage/nodes/{node}/shards/{shard}": ["get"],
        "/api/v1/topics/{topic}": ["get", "delete"],
        "/api/v1/topics/{topic}/settings": ["patch"],
        "/api/v1/groups/{group}/settings": ["get", "patch"],
        "/api/v1/groups/{group}": ["get", "delete"],
        "/api/v1/groups/{group}/dead-letters": ["get"],
        **{f"/api/v1/groups/{{group}}/{verb}": ["post"] for verb in verbs},
        **{f"/api/v1/cluster/{change}": ["post"] for change in changes},
        "/api/v1/tenants": ["get", "post"],
        "/api/v1/users": ["post", "get"],
        **{
            f"/api/v1/{kind}s/{{{kind}}}": ["get", "patch", "delete"] for kind in ("tenant", "user")
        },
        **{f"/api/v1/users/{{user}}/{kind}s": ["post"] for kind in ("token", "key")},
        **{f"/api/v1/users/{{user}}/{kind}s/{{{kind}}}": ["delete"] for kind in ("token", "key")},
        "/api/v1/me": ["get"],
        "/api/v1/history": ["get"],
        "/api/v1/disks": ["get"],
        "/api/v1/backup": ["get", "post"],
        "/api/v1/doctor": ["get"],
        "/api/v1/plan": ["get"],
        "/api/v1/plan/inputs": ["get"],
        "/api/v1/acls": ["get", "post"],
        "/api/v1/acls/delete": ["post"],
    }
    shard = description["components"]["schemas"]["ShardStatus"]["properties"]
    assert shard["is_offline"]["description"] == "It has no leader."
    assert http_get(f"{siltmq_broker.http_url}/docs")[0] == 404
    assert http_get(f"{siltmq_broker.http_url}/redoc")[0] == 404
