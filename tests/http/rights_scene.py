"""What tenant acme has while one row of the table is tried."""

import json
import re
from itertools import count
from string import Template
from urllib.parse import quote

from siltmq._broker.holding import group_token
from siltmq._broker.work.receipts import Receipt
from tests.http.locked import ADMIN, until
from tests.http.rights_table import SECRET

TENANT = "acme"
_numbers = count(100)
_TOPIC, _GROUP = "topics/$topic", "groups/$group"
_ORIGINAL = f"{_TOPIC}/messages", f"{_TOPIC}/traces?id=0-0", _GROUP
_WATCHED = {
    "": (_TOPIC, f"{_TOPIC}/half", f"{_GROUP}/settings", "topics/$new", *_ORIGINAL),
    "nothing": (_TOPIC, "tenants/$new"),
    "view": (_TOPIC,),
    "setting": (f"{_GROUP}/settings",),
    "offset": (_GROUP,),
    "delayed": (f"{_TOPIC}/delayed",),
    "half": (f"{_TOPIC}/half", f"{_TOPIC}/messages"),
    "lease": _ORIGINAL,
    "letter": (f"{_GROUP}/dead-letters", *_ORIGINAL),
    "orphan": (f"{_GROUP}/dead-letters", *_ORIGINAL),
    "tenant": ("tenants/$tenant",),
    "user": ("users/$user", "users/$new"),
}
"""What each stage's rows could change."""


class Names(dict):
    def fill(self, text):
        return Template(text).substitute(self)

    def request(self, row):
        method, path = row.route.split()
        path = re.sub(r"\{(\w+)\}", lambda name: quote(self[name[1]], safe=""), path)
        body = None if row.body is None else json.loads(self.fill(json.dumps(row.body)))
        return method, path + (f"?{self.fill(row.query)}" if row.query else ""), body

    def qualified(self):
        """As the broker spells them."""
        return Names(self | {key: f"@{TENANT}:{self[key]}" for key in ("topic", "group", "new")})

    def unused(self):
        """Just like these, but that nobody has them."""
        names = Names({key: value.replace("real", "fake") for key, value in self.items()})
        if "receipt" in self:
            names["receipt"] = str(Receipt.parse(self["receipt"])._replace(queue=1 << 30))
        return names


class Scene:
    def __init__(self, locked, stage):
        number = next(_numbers)
        self.names = Names({key: f"real-{key}{number}" for key in ("topic", "group", "new")})
        self.names |= {"asset": "dashboard.css", "message_id": "0-1", "node": "1", "tenant": TENANT}
        self.names |= {"partition": "0", "shard": "0"}
        self._watched = _WATCHED[stage]
        self._locked, self._api = locked, locked.api(ADMIN | {"Siltmq-Tenant": TENANT})
        self._topic, self._group = self.names["topic"], self.names["group"]
        if stage not in ("nothing", "view", "user", "tenant"):
            self._fill(self._topic)
        if stage not in ("nothing", ""):
            getattr(self, f"_stage_{stage}")()

    def snapshot(self):
        return [self._api.ask("GET", self.names.fill(path)) for path in self._watched]

    def _fill(self, topic):
        self._api.post("topics", name=topic, settings={"trace.enable": True})
        self._api.post(f"topics/{topic}/messages", key=SECRET, value=SECRET)

    def _stage_view(self):
        self._fill(self.names["new"])
        self._api.post("topics", name=self._topic, settings={"view.source": self.names["new"]})

    def _stage_tenant(self):
        self.names["tenant"] = self._api.post("tenants", name=f"{self._topic}s")["name"]

    def _stage_user(self):
        user = self.names["user"] = self.names["key"] = f"{self._group}s"
        right = {"operation": "read", "resource": "topic", "name": SECRET}
        self._api.post("users", name=user, rights=[right])
        self._api.post(f"users/{user}/keys", access_key=user)
        self.names["token"] = self._api.post(f"users/{user}/tokens", label=SECRET)["id"]

    def _stage_setting(self):
        named = {"errors.deadletterqueue.topic.name": SECRET}
        self._api.patch(f"groups/{self._group}/settings", named)

    def _stage_offset(self):
        start = {"topic": self._topic, "to": "start", "create_as": "consumer"}
        self._api.post(f"groups/{self._group}/reset", **start)

    def _stage_delayed(self):
        self._api.post(f"topics/{self._topic}/messages", key="k", value=SECRET, delay="1d")

    def _stage_half(self):
        async def is_in_doubt(core):
            token = group_token(self.names.qualified()["group"].encode())
            return token in await core.holding.groups_in_doubt()

        self._api.post(f"topics/{self._topic}/half", value=SECRET, group=self._group, first_check=0)
        until(lambda: self._locked.run(is_in_doubt))

    def _stage_lease(self):
        reply = self._api.post(f"groups/{self._group}/receive", topic=self._topic, lease="1h")
        self.names["receipt"] = reply["messages"][0]["receipt"]

    def _stage_letter(self):
        self._stage_lease()
        self._api.post(f"groups/{self._group}/reject", receipts=[self.names["receipt"]])
        until(lambda: "dead-lettered" in str(self._api.get(f"topics/{self._topic}/traces?id=0-0")))

    def _stage_orphan(self):
        """A dead letter whose original has gone."""
        self._stage_letter()
        self._locked.run(lambda core: core.topics.delete(self.names.qualified()["topic"]))
        self._fill(self._topic)
