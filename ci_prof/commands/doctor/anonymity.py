"""Keeps what identifies a device or a user out of a report that is meant to be made public."""

import contextlib
import logging
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from ci_prof import progress
from ci_prof.records.plan import TargetSpec
from ci_prof.targets import kind_of


class Scrubber:
    """It knows the devices that the target has when it is made, by each of their names."""

    def __init__(self, target: TargetSpec) -> None:
        self._stand_in = "PHONE" if kind_of(target).phone else "HOST"
        addresses = kind_of(target).private_names(target)
        hosts = {address.rpartition(":")[0] for address in addresses}
        names = sorted(filter(None, addresses | hosts), key=len, reverse=True)
        self._names = re.compile("|".join(rf"(?<!\w){re.escape(name)}(?!\w)" for name in names)) if names else None

    def scrubbed(self, value: Any) -> Any:
        """A text, or all texts within plain data."""
        if isinstance(value, dict):
            return {key: self.scrubbed(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.scrubbed(item) for item in value]
        if not isinstance(value, str):
            return value
        text = value.replace(f"{Path.home()}/", "~/")
        return self._names.sub(self._stand_in, text) if self._names else text

    @contextlib.contextmanager
    def in_progress(self) -> Iterator[None]:
        """People paste their whole terminal."""

        def scrub(record: logging.LogRecord) -> bool:
            record.msg = self.scrubbed(record.msg)
            return True

        progress.logger.addFilter(scrub)
        try:
            yield
        finally:
            progress.logger.removeFilter(scrub)
