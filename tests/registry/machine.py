"""A process that changes a registry, and prints the id of each change that it was told had won."""

import sys
from contextlib import suppress
from pathlib import Path

from liftgate.core.errors import SettingsError, TransientError
from liftgate.registry import Registry
from liftgate.registry.stores import open_store

url, candidate, name = sys.argv[1], Path(sys.argv[2]), sys.argv[3]
registry = Registry(open_store(url, candidate), candidate.with_name("cache"))
version = registry.add(candidate, {"policy": name})
while True:
    # The other machine may get there first.
    with suppress(SettingsError, TransientError):
        print(registry.promote_by_hand(version.number, "trying", name).id, flush=True)
    with suppress(SettingsError, TransientError):
        print(registry.roll_back(author=name).id, flush=True)
