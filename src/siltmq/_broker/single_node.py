"""Puts the broker's parts together on a single node."""

import random

from siltmq._broker.catalog.group_settings import GroupSettingsEditor
from siltmq._broker.catalog.producer_ids import IdBlocks, ProducerIds
from siltmq._broker.catalog.state import Catalog
from siltmq._broker.groups import GroupCoordinator
from siltmq._broker.holding import Holding
from siltmq._broker.journal import Journal
from siltmq._broker.leaders import OwnLeaders
from siltmq._broker.messages.lookup import Lookup
from siltmq._broker.messages.sending import Sender
from siltmq._broker.messages.service import Messages
from siltmq._broker.parts import Parts
from siltmq._broker.placement.dedicated import DedicatedShards
from siltmq._broker.placement.nodes import SingleNode
from siltmq._broker.placement.shared import Placement
from siltmq._broker.topics.editing import TopicEditor
from siltmq._broker.topics.growth import Grower
from siltmq._broker.topics.partitions import Partitions
from siltmq._broker.topics.purging import Purger
from siltmq._broker.topics.service import Topics
from siltmq._broker.tracing import Tracer
from siltmq._broker.transactions import Gate, TransactionCoordinator
from siltmq._broker.transactions.hanging import Aborter
from siltmq._broker.transactions.markers import MarkerWriter
from siltmq._broker.upkeep.disk_watch import DiskWatch
from siltmq._broker.upkeep.housekeeping import Housekeeping
from siltmq._broker.upkeep.recovery import Revival
from siltmq._broker.work import WorkParts, WorkQueues
from siltmq._cluster.local_shards import COORDINATOR_SHARD, LocalShards
from siltmq._config import Settings

_PURGE_RETRY_MS = 30_000


async def assemble(settings: Settings, shards: LocalShards, rng: random.Random) -> Parts:
    catalog = Catalog(settings, shards.environment.policies)
    journal = await Journal.open(await shards.start(), catalog)
    topics = Topics(settings, catalog)
    tracer = Tracer(catalog, shards.environment.clock)
    groups = GroupCoordinator(settings, topics, catalog.group_overrides, shards.environment, rng)
    await groups.open(shards.by_id[COORDINATOR_SHARD])
    nodes, placement = SingleNode(settings, shards, groups), Placement(catalog, journal, shards)
    dedicated = DedicatedShards(catalog, journal, shards, placement)
    purger = Purger(catalog, journal, placement, dedicated, groups.forget_queues)
    grower = Grower(settings, catalog, journal, placement, dedicated)
    topics.editor = TopicEditor(settings, catalog, journal, nodes, grower, dedicated, purger, rng)
    producer_ids = ProducerIds(IdBlocks(catalog, journal).reserve)
    markers = MarkerWriter(catalog, shards)
    transactions = TransactionCoordinator(
        settings, groups, producer_ids, markers.write, shards.environment.clock
    )
    revival = Revival(catalog, journal, shards, groups, transactions, purger)
    await revival.bring_online()
    leaders = OwnLeaders(settings.node_id)
    messages = Messages(settings, catalog, shards, Gate(shards, transactions), tracer)
    sender = Sender(topics, messages, shards, leaders)
    work = WorkQueues(
        WorkParts(
            settings, catalog, topics, shards, nodes, leaders, messages, sender, groups, tracer, rng
        )
    )
    holding = Holding(topics, shards, leaders, nodes, tracer)
    housekeeping = Housekeeping(
        settings,
        shards,
        groups,
        DiskWatch(shards, revival.take_back, purger.purge_all),
        lambda: groups.consumed_offsets(catalog.topics_awaiting_groups()),
        [(purger.purge_all, _PURGE_RETRY_MS), *holding.jobs(), *transactions.jobs(), *work.jobs()],
    )
    await housekeeping.start()
    return Parts(
        nodes=nodes,
        topics=topics,
        messages=messages,
        leaders=leaders,
        sender=sender,
        holding=holding,
        tracer=tracer,
        lookup=Lookup(topics, shards),
        groups=groups,
        configure_group=GroupSettingsEditor(settings, catalog, journal).configure,
        transactions=transactions,
        aborter=Aborter(Partitions(shards), transactions, markers),
        producer_ids=producer_ids,
        work=work,
        housekeeping=housekeeping,
        catalog=catalog,
        catalog_writer=lambda: journal,
    )
