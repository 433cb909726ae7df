"""Which settings a step really reads."""

from typing import Any

import msgspec

from emosv.options import Config

settings_read: set[str] = set()  # top-level names, such as ubm and seed


class WatchedConfig(Config, frozen=True):
    @classmethod
    def of(cls, config: Config) -> WatchedConfig:
        return cls(**msgspec.structs.asdict(config))

    def __post_init__(self) -> None:
        """The settings were checked when they were loaded, and a check is not a use."""

    def __getattribute__(self, name: str) -> Any:
        if name in Config.__struct_fields__:
            settings_read.add(name)
        return object.__getattribute__(self, name)
