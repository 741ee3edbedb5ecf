"""Every API that siltmq serves, with nothing filled in, and with flaws in its framing."""

from tests.differential.comparison import errors_in
from tests.differential.story import Story, cut_short, step

# Without these a request has no reply, or is about all that other stories have left.
_FILLED_IN = {"produce": {"acks": 1}, "elect_leaders": {"topic_partitions": []}}
# Kafka closes the connection on a filter of zeros.
_FILLED_IN["describe_acls"] = dict.fromkeys(
    ("resource_type_filter", "pattern_type_filter", "operation", "permission_type"), 1
)


def with_bytes_to_spare(header, body):
    return header + body + b"\x00\x07"


def without_a_body(header, body):
    return header


def in_an_unknown_version(header, body):
    return header[:2] + (99).to_bytes(2) + header[4:] + body


def with_an_unknown_key(header, body):
    return (999).to_bytes(2) + header[2:] + body


class Blanks(Story):
    def send(self, api, *flaw):
        fields = _FILLED_IN.get(api, {})
        sent = self.request(api, self.version(api), fields, *flaw)
        self.twins.exchange(sent, _only_errors)

    @step(3)
    def send_a_blank(self):
        self.send(self.one_of(*self.apis))

    @step(2)
    def send_a_flawed_blank(self):
        flaws = cut_short, with_bytes_to_spare, without_a_body, with_an_unknown_key
        api = self.one_of(*self.apis)
        # Its reply to an unknown version is in another, which kio can't foresee.
        flaws += (in_an_unknown_version,) if api != "api_versions" else ()
        self.send(api, self.one_of(*flaws))


def _only_errors(reply):
    return {"error_code": " ".join(sorted(errors_in(reply) - {"none"})) or "none"}
