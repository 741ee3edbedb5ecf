"""Leading a shard on a single node: what is durable here is committed."""

from siltmq._storage.shard import Shard


async def lead(shard: Shard) -> None:
    """Serve a recovered shard under a new epoch, by which clients can detect a lost tail."""

    def commit() -> None:
        if shard.durable.position > shard.committed.position and shard.writable:
            shard.commit(shard.durable.position)

    shard.on_progress = commit
    shard.commit(shard.log.durable)
    if shard.writable:
        shard.begin_epoch(shard.ledger.epoch + 1 if shard.state.epochs else 0)
        await shard.sync()
