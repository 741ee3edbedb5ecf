"""A shop: unpaid orders are cancelled, failing payments are retried, and large losses reported.

python docs/shop.py                                        on a broker of its own
python docs/shop.py 127.0.0.1:9092 http://127.0.0.1:9080   on one that lacks these topics
"""

import json
import sys
from contextlib import closing
from urllib.request import ProxyHandler, Request, build_opener

from confluent_kafka import Consumer, Producer

import siltmq

ORDERS = {"order-1": (250, "good"), "order-2": (400, "expired"), "order-3": (15, None)}
"""Each one's amount, and the card that pays for it."""


class Shop:
    def __init__(self, kafka, http):
        self.kafka, self.http = kafka, http
        self.producer = Producer({"bootstrap.servers": kafka})

    def set_up(self):
        view = {"view.source": "sales", "view.filter": "TAGS = 'cancelled' AND amount >= 100"}
        self.ask("POST", "topics", {"name": "sales"})
        self.ask("POST", "topics", {"name": "payments"})
        self.ask("POST", "topics", {"name": "deadlines", "settings": {"delay.enable": True}})
        self.ask("POST", "topics", {"name": "large-losses", "settings": view})
        retries = {
            "share.delivery.count.limit": 3,
            "share.retry.backoff.ms": "100ms,300ms",
            "errors.deadletterqueue.topic.name": "failed-payments",
            "errors.deadletterqueue.copy.record.enable": True,
        }
        self.ask("PATCH", "groups/cashiers/settings", retries)

    def place_orders(self):
        """A header delays a message from any Kafka client."""
        for order, (_, card) in ORDERS.items():
            self.announce(order, "placed")
            self.producer.produce("deadlines", key=order, headers={"silt-delay-ms": "2000"})
            if card:
                self.producer.produce("payments", card, order)
        self.producer.flush()

    def take_payments(self):
        """A work queue. What is released comes again later, and in the end is a dead letter."""
        dead = []
        while not dead:
            wanted = {"topic": "payments", "wait": "500ms"}
            for payment in self.ask("POST", "groups/cashiers/receive", wanted)["messages"]:
                lease = {"receipts": [payment["receipt"]]}
                if payment["value"] == "good":
                    self.announce(payment["key"], "paid")
                    self.ask("POST", "groups/cashiers/acknowledge", lease)
                else:
                    print(f"{payment['key']}: payment failed, try {payment['deliveries']}")
                    self.ask("POST", "groups/cashiers/release", lease | {"reason": "card expired"})
            dead = self.ask("GET", "groups/cashiers/dead-letters")["messages"]
        print(f"{dead[0]['key']}: dead letter: {dead[0]['reason']}")

    def cancel_unpaid(self):
        """The deadlines arrive two seconds after they were sent."""
        for order in self.keys_in("deadlines", len(ORDERS)):
            events = self.ask("GET", f"topics/sales/messages?key={order}")["messages"]
            if all(event["value"] != "paid" for event in events):
                self.announce(order, "cancelled")

    def report_losses(self):
        """To a Kafka client the view is a topic. The broker sends only what matches."""
        for order in self.keys_in("large-losses", 1):
            print(f"{order}: a large order was lost")

    def announce(self, order, event):
        headers = {"silt-tag": event, "amount": str(ORDERS[order][0])}
        self.producer.produce("sales", event, order, headers=headers)
        self.producer.flush()
        print(f"{order}: {event}")

    def keys_in(self, topic, count):
        settings = {"group.id": f"{topic}-reader", "auto.offset.reset": "earliest"}
        with closing(Consumer({"bootstrap.servers": self.kafka, **settings})) as consumer:
            consumer.subscribe([topic])
            return sorted(message.key().decode() for message in consumer.consume(count, 60))

    def ask(self, method, path, fields=None):
        body = None if fields is None else json.dumps(fields).encode()
        headers = {"Content-Type": "application/json"}
        request = Request(f"{self.http}/api/v1/{path}", body, headers, method=method)
        with build_opener(ProxyHandler({})).open(request) as reply:
            return json.load(reply)

    def run(self):
        self.set_up()
        self.place_orders()
        self.take_payments()
        self.cancel_unpaid()
        self.report_losses()


if __name__ == "__main__":
    if sys.argv[1:]:
        Shop(*sys.argv[1:]).run()
    else:
        with siltmq.Broker() as broker:
            Shop(broker.bootstrap_servers, broker.http_url).run()
