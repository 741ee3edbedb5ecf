"""Every route, with a request that works and the rights that it takes. `$x` is from the scene."""

from typing import NamedTuple

from siltmq._broker.access.rules import Operation, Resource

READ, WRITE, CREATE = Operation.READ, Operation.WRITE, Operation.CREATE
ALTER, DESCRIBE = Operation.ALTER, Operation.DESCRIBE
SHOW, CONFIGURE = Operation.DESCRIBE_CONFIGS, Operation.ALTER_CONFIGS
SECRET = "what-only-acme-knows"


def topic(operation, name="$topic"):
    return operation, Resource.TOPIC, name


def group(operation):
    return operation, Resource.GROUP, "$group"


def cluster(operation):
    return operation, Resource.CLUSTER, ""


class Row(NamedTuple):
    route: str
    """Its parameters are filled from the scene."""
    needs: tuple = ()
    """Without any one of them, it is denied."""
    body: object = None
    query: str = ""
    stage: str = ""
    """What the scene has beside a traced topic with one message."""
    shows: str | None = None
    """What a success has in its reply. Without it, a success changes the scene."""
    status: int = 200
    who: str = "user"
    """Who can succeed: anybody, a user, an operator (of the default tenant) or an admin."""
    filters: tuple = ()
    """Without any one of these, it is answered as if there were nothing."""


T, G, C = "/api/v1/topics/{topic}", "/api/v1/groups/{group}", "/api/v1/cluster"
WORKING = group(READ), topic(READ)
PREPARING = topic(WRITE), (WRITE, Resource.TRANSACTIONAL_ID, "$group")
RECEIPTS = {"receipts": ["$receipt"]}
U = "/api/v1/users/{user}"
MANAGING, LISTING = (cluster(ALTER),), (cluster(DESCRIBE),)
RULE = {"user": "$user", "operation": "read", "resource": "topic"}
MESSAGE = "/topics/{topic}/messages/{message_id}"
LETTERS = topic(READ, "dlq.$group")


def on_cluster(route, operation=ALTER, body=None):
    """A single node refuses it last of all."""
    return Row(route, (cluster(operation),), body, shows="single node", status=409, who="operator")


ROWS = [
    Row("GET /healthz", shows='"ok"', who="anybody"),
    Row("HEAD /healthz", shows="", who="anybody"),
    Row("GET /openapi.json", shows="securitySchemes"),
    Row("GET /api/v1/plan", query="size=4KB&rate=1&retention=3d", shows="bytes_per_day"),
    Row("GET /api/v1/plan/inputs", LISTING, stage="nothing", shows='"nodes"', who="operator"),
    Row(
        "GET /metrics", stage="offset", shows='"$group"', filters=(group(DESCRIBE), topic(DESCRIBE))
    ),
    Row("GET /metrics", query="topic=$topic", shows='partition="0"', filters=(topic(DESCRIBE),)),
    # The dashboard
    Row("GET /static/{asset}", shows="color-scheme"),
    Row("GET /topics", shows="$topic", filters=(topic(DESCRIBE),)),
    Row("GET /topics/{topic}", (topic(DESCRIBE),), shows="trace.enable", filters=(topic(SHOW),)),
    Row("GET /messages", shows="$topic", filters=(topic(READ),)),
    Row("GET /topics/{topic}/messages", (topic(READ),), shows=SECRET),
    Row(f"GET {MESSAGE}", (topic(READ),), stage="delayed", shows=SECRET),
    Row(f"GET {MESSAGE}/download", (topic(READ),), stage="delayed", shows=SECRET),
    Row(
        "GET /topics/{topic}/traces",
        (topic(READ),),
        None,
        f"key={SECRET}",
        "lease",
        "$group",
        filters=(group(DESCRIBE),),
    ),
    Row("GET /held", stage="delayed", shows="$topic", filters=(topic(DESCRIBE),)),
    Row("GET /topics/{topic}/held", (topic(READ),), stage="delayed", shows=SECRET),
    Row("GET /groups", stage="offset", shows="$group", filters=(group(DESCRIBE),)),
    Row(
        "GET /groups/{group}",
        (group(DESCRIBE),),
        stage="offset",
        shows="$topic",
        filters=(topic(DESCRIBE),),
    ),
    Row(
        "GET /groups/{group}/reset",
        (group(READ),),
        None,
        "to=end",
        "offset",
        "$topic",
        filters=(topic(READ),),
    ),
    Row(
        "GET /dead-letters",
        stage="letter",
        shows="$group",
        filters=(group(DESCRIBE), topic(DESCRIBE, "dlq.$group")),
    ),
    Row(
        "GET /groups/{group}/dead-letters", (group(DESCRIBE), LETTERS), stage="letter", shows=SECRET
    ),
    Row("GET /", shows="<bdi>$topic</bdi>", filters=(topic(DESCRIBE),)),
    Row("GET /tenants", stage="nothing", shows="<bdi>acme</bdi>"),
    Row("GET /doctor", stage="nothing", shows="<h1>Doctor"),
    Row("GET /planner", stage="nothing", query="size=4KB&rate=20000&retention=3d", shows="6.91 TB"),
    Row(
        "GET /planner", LISTING, stage="nothing", query="observe=true", shows="Size", who="operator"
    ),
    *(
        Row(f"GET {path}", LISTING, stage="nothing", shows="catalog", who="operator")
        for path in ("/nodes", "/storage", "/storage/nodes/{node}/shards/{shard}")
    ),
    # Topics and settings
    Row("POST /api/v1/topics", (topic(CREATE, "$new"),), {"name": "$new"}, status=201),
    Row(
        "POST /api/v1/topics",
        (topic(CREATE, "$new"), topic(READ)),
        {"name": "$new", "settings": {"view.source": "$topic"}},
        status=201,
    ),
    Row(f"GET {T}", (topic(SHOW),), shows='"name":"$topic"'),
    Row(f"DELETE {T}", (topic(Operation.DELETE),)),
    Row(f"PATCH {T}/settings", (topic(CONFIGURE),), {"retention.ms": "9d"}),
    Row(
        f"PATCH {T}/settings",
        (topic(CONFIGURE), topic(READ, "$new")),
        {"view.filter": "a"},
        stage="view",
    ),
    Row(f"GET {G}/settings", (group(SHOW),), stage="setting", shows=SECRET),
    Row(f"PATCH {G}/settings", (group(CONFIGURE),), {"share.ordered": True}, stage="setting"),
    Row(
        f"PATCH {G}/settings",
        (group(CONFIGURE), topic(WRITE)),
        {"errors.deadletterqueue.topic.name": "$topic"},
    ),
    # Messages
    Row(f"POST {T}/messages", (topic(WRITE),), {"value": "v"}),
    Row(f"POST {T}/messages", (topic(WRITE), topic(CREATE)), {"value": "v"}, stage="nothing"),
    Row(f"GET {T}/messages", (topic(READ),), shows=SECRET),
    Row(f"GET {T}/messages", (topic(READ),), stage="view", shows=SECRET),
    Row(f"GET {T}/traces", (topic(READ),), query="id=0-0", shows=SECRET),
    Row(f"GET {T}/traces", (topic(READ), topic(READ, "$new")), None, "id=0-0", "view", SECRET),
    Row(
        f"GET {T}/traces",
        (topic(READ),),
        None,
        "id=0-0",
        "lease",
        '"$group"',
        filters=(group(DESCRIBE),),
    ),
    # Held messages
    Row(f"GET {T}/delayed", (topic(READ),), stage="delayed", shows=SECRET),
    Row(f"POST {T}/delayed/cancel", (topic(WRITE),), {"id": "0-1"}, stage="delayed"),
    Row(f"POST {T}/delayed/cancel", (topic(WRITE),), {"key": "k"}, stage="delayed"),
    Row(f"POST {T}/messages", PREPARING, {"value": "v", "headers": {"silt-half-group": "$group"}}),
    Row(f"POST {T}/half", PREPARING, {"value": "v", "group": "$group"}),
    Row(f"GET {T}/half", (topic(READ),), stage="half", shows=SECRET),
    Row(f"POST {T}/half/{{message_id}}/commit", (topic(WRITE),), stage="half"),
    Row(f"POST {T}/half/{{message_id}}/rollback", (topic(WRITE),), stage="half"),
    Row(
        "POST /api/v1/producer-groups/{group}/checks",
        ((WRITE, Resource.TRANSACTIONAL_ID, "$group"),),
        {},
        stage="half",
        shows=SECRET,
        filters=(topic(WRITE),),
    ),
    # Groups
    Row(f"POST {G}/receive", WORKING, {"topic": "$topic"}, shows=SECRET),
    *(
        Row(f"POST {G}/{verb}", WORKING, RECEIPTS, stage="lease")
        for verb in ("acknowledge", "release", "extend", "reject")
    ),
    Row(
        f"GET {G}", (group(DESCRIBE),), stage="offset", shows='"$topic"', filters=(topic(DESCRIBE),)
    ),
    Row(
        f"GET {G}", (group(DESCRIBE), topic(DESCRIBE)), None, "topic=$topic", "lease", '"leased": 1'
    ),
    Row(f"POST {G}/reset", WORKING, {"topic": "$topic", "to": "end"}, stage="offset"),
    Row(f"POST {G}/reset", (group(READ),), {"to": "end"}, stage="offset", filters=(topic(READ),)),
    Row(f"GET {G}/dead-letters", (group(DESCRIBE), LETTERS), stage="letter", shows=SECRET),
    Row(
        f"POST {G}/dead-letters/resend",
        (group(READ), LETTERS),
        {},
        stage="letter",
        filters=(topic(READ),),
    ),
    Row(
        f"POST {G}/dead-letters/resend",
        (group(READ), LETTERS),
        {"republish": True},
        stage="orphan",
        filters=(topic(READ), topic(WRITE)),
    ),
    # The inventory
    Row("GET /api/v1/topics", query="search=$topic", shows='"$topic"', filters=(topic(DESCRIBE),)),
    Row(
        "GET /api/v1/topics",
        query="search=$topic&order=busiest",
        shows='"$topic"',
        filters=(topic(DESCRIBE),),
    ),
    Row(f"GET {T}/partitions", (topic(DESCRIBE),), shows='"end_offset": 1'),
    Row(f"POST {T}/partitions", (topic(ALTER),), {"count": 2}),
    Row(f"GET {T}/partitions/{{partition}}/messages", (topic(READ),), shows=SECRET),
    Row(f"POST {T}/read", (topic(READ),), {}, shows=SECRET),
    Row(
        f"GET {T}/groups",
        (topic(DESCRIBE),),
        stage="offset",
        shows='"$group"',
        filters=(group(DESCRIBE),),
    ),
    Row(
        "GET /api/v1/groups",
        query="search=$group",
        stage="offset",
        shows='"lag": 1',
        filters=(group(DESCRIBE), topic(DESCRIBE)),
    ),
    Row(f"GET {G}/members", (group(DESCRIBE),), stage="offset", shows='"members": []'),
    Row(f"DELETE {G}", (group(Operation.DELETE),), stage="offset"),
    Row("GET /api/v1/held", stage="delayed", shows='"$topic"', filters=(topic(DESCRIBE),)),
    Row(
        "GET /api/v1/dead-letters",
        stage="letter",
        shows='"$group"',
        filters=(group(DESCRIBE), topic(DESCRIBE, "dlq.$group")),
    ),
    Row("GET /api/v1/storage", LISTING, stage="nothing", shows='"catalog"', who="operator"),
    Row(
        "GET /api/v1/storage/nodes/{node}/shards/{shard}",
        LISTING,
        stage="nothing",
        shows='"active"',
        who="operator",
    ),
    # Tenants and users
    Row("POST /api/v1/tenants", (), {"name": "$new"}, "", "nothing", None, 201, "admin"),
    Row("GET /api/v1/tenants", stage="tenant", shows="$tenant", who="admin"),
    Row("GET /api/v1/tenants/{tenant}", stage="nothing", shows='"usage"'),
    Row("GET /api/v1/tenants/{tenant}", stage="tenant", shows='"usage"', who="admin"),
    Row("PATCH /api/v1/tenants/{tenant}", (), {"max_queues": 77}, "", "tenant", who="admin"),
    Row(
        "PATCH /api/v1/tenants/{tenant}",
        (),
        {"max_queues": 7777},
        "",
        "nothing",
        "7777",
        who="admin",
    ),
    Row("DELETE /api/v1/tenants/{tenant}", stage="tenant", who="admin"),
    Row("GET /api/v1/me", stage="nothing", shows='"insider"'),
    Row("POST /api/v1/users", MANAGING, {"name": "$new", "tenant": "acme"}, "", "user", status=201),
    Row(
        "POST /api/v1/users", (), {"name": "$new", "is_admin": True}, "", "user", None, 201, "admin"
    ),
    Row("GET /api/v1/users", LISTING, query="every_tenant=true", stage="user", shows=SECRET),
    Row(f"GET {U}", LISTING, stage="user", shows=SECRET),
    Row(f"PATCH {U}", MANAGING, {"password": "a new one"}, stage="user"),
    Row(f"PATCH {U}", MANAGING, {"rights": []}, stage="user"),
    Row(f"PATCH {U}", (), {"is_admin": True}, stage="user", who="admin"),
    Row(f"DELETE {U}", MANAGING, stage="user"),
    Row(f"POST {U}/tokens", MANAGING, {}, stage="user", status=201),
    Row(f"DELETE {U}/tokens/{{token}}", MANAGING, stage="user"),
    Row(f"POST {U}/keys", MANAGING, {}, stage="user", status=201),
    Row(f"DELETE {U}/keys/{{key}}", MANAGING, stage="user"),
    Row("GET /api/v1/acls", LISTING, query="user=$user", stage="user", shows=SECRET),
    Row("POST /api/v1/acls", MANAGING, {"acls": [RULE | {"name": "t"}]}, "", "user", status=201),
    Row("POST /api/v1/acls/delete", MANAGING, {"acls": [RULE | {"name": SECRET}]}, stage="user"),
    Row("GET /api/v1/doctor", stage="nothing", shows='"findings"'),
    Row("GET /api/v1/history", stage="nothing", shows='"messages_in_per_s"'),
    Row("GET /api/v1/disks", LISTING, stage="nothing", shows='"days_until_full"', who="operator"),
    # The cluster
    Row("POST /api/v1/backup", body={}, shows="checksum.json", who="admin"),
    Row("GET /api/v1/backup", shows="latest", who="admin"),
    on_cluster(f"GET {C}", DESCRIBE),
    on_cluster(f"POST {C}/rebalance"),
    on_cluster(f"POST {C}/replicate", body={"factor": 1}),
    on_cluster(f"POST {C}/throttle", body={"bytes_per_s": 1}),
    on_cluster(f"POST {C}/nodes/{{node}}/drain"),
    on_cluster(f"POST {C}/nodes/{{node}}/undrain"),
]
