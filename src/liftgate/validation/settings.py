"""The `validate:` section."""

from liftgate.core.settings import Name, Settings


class ValidateSettings(Settings):
    # Checks that may fail without stopping the run, such as sample_ratio or balance:age.
    waive: tuple[Name, ...] = ()
    # The user's own Great Expectations suite: the path of its JSON file.
    suite: str | None = None
