"""What a client of gRPC that has not logged in can hold, or try unseen."""

from contextlib import closing

from h2 import events

from tests.rocketmq.grpc.transport.test_port import Raw
from tests.rocketmq.security.premises import OWNER, Premises, key_of, wrong_key_of
from tests.support import access
from tests.support.rocketmq_grpc import signed_headers

PATH = "/apache.rocketmq.v2.MessagingService/Heartbeat"
HEAD = {":method": "POST", ":scheme": "http", ":authority": "x", ":path": PATH}


def test_refused_calls_whose_replies_are_not_taken_keep_no_users_request_out(tmp_path):
    with Premises(tmp_path, access.LOCKED | {"queued.max.request.bytes": "240KiB"}) as site:
        site.add_user(OWNER, "default")
        topic = site.create_topic("orders", "default")
        with closing(Raw(site.broker, window_bytes=0)) as raw:
            streams = [raw.begin("Heartbeat", b"", ends=False) for _ in range(7)]
            raw.wait_for(events.ResponseReceived, streams[-1])
            for stream in streams:
                raw.http.send_data(stream, bytes(9300))
            raw.wait_for(events.ResponseReceived, raw.begin("Heartbeat", b""))
            with site.grpc(key_of(OWNER)) as stubs:
                stubs.send(topic, b"of a user")


def test_a_guess_counts_though_it_comes_behind_other_calls_and_is_cancelled(tmp_path):
    """On a broker of its own, since an address that has often failed is not judged at once."""
    head = [*HEAD.items(), ("content-type", "application/grpc")]
    with Premises(tmp_path, access.LOCKED) as site, closing(Raw(site.broker)) as raw:
        site.add_user("clerk", "default")
        for stream in range(1, 17, 2):
            raw.http.send_headers(stream, head)
        raw.http.send_headers(17, head + signed_headers(wrong_key_of("clerk")))
        raw.http.reset_stream(17)
        raw.headers_of(raw.begin("Heartbeat", b""))
        assert site.core.access.audit.totals["failed"] == 1
