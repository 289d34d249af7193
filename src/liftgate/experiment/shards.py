"""Names that are going away, with the last of their callers."""

from typing import Any

from liftgate.compression.shuffle import PARTITION_THREADS

BLOCK_THREADS = PARTITION_THREADS
Shard = list


def map_shards(*_: Any) -> Any:
    return iter(())
