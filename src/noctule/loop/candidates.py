"""The bundles that the loop compares: those that its settings name, and refitted copies of them."""

import shutil
import tempfile
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from noctule.deploy.bundle import Bundle
from noctule.deploy.packing import pack
from noctule.loop.history import History
from noctule.loop.settings import LoopSettings
from noctule.storage import atomically


class Candidates:
    """Each is simulated from its bundle, so what is promoted is byte for byte what was tested."""

    def __init__(self, settings: LoopSettings, store: Path) -> None:
        self._settings, self._store = settings, store

    def _keep(
        self, scheduler: str | Path, settings: Mapping[str, object], label: str | None = None
    ) -> Bundle:
        with tempfile.TemporaryDirectory() as scratch:
            bundle = pack(scheduler, settings, Path(scratch, "bundle"), label)
            with atomically(self._store / bundle.digest[:16]) as draft:
                shutil.copytree(bundle.folder, draft)
        return Bundle.read(self._store / bundle.digest[:16])

    @cached_property
    def named(self) -> list[Bundle]:
        return [self._keep(each.scheduler, each.settings) for each in self._settings.candidates]

    def all(self, refit: Mapping[str, Any]) -> list[Bundle]:
        return self.named + [Bundle.read(self._store / each["bundle"]) for each in refit["fitted"]]

    def refit(self, history: History, incumbent: Bundle, cycle: int) -> dict[str, Any]:
        return {"cycle": cycle, "fitted": []}
