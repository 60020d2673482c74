"""Learning what runs import, so that a worker can do it once for those that follow."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping

from plandiff.worker.ownership import SDK_PACKAGES

# About half of what a new worker costs.
_WORTH_A_WORKER_SECONDS = 1.0
_MOST_WORKERS = 8


class Warming:
    """Any worker may import the SDK's modules. Other packages need a worker of their own, since
    code that does not import them must not find them there."""

    def __init__(self) -> None:
        self._sdk: defaultdict[Hashable, dict[str, None]] = defaultdict(dict)
        self._packages: dict[Hashable, tuple[str, ...]] = {}
        self._spent: defaultdict[Hashable, Counter[str]] = defaultdict(Counter)

    def sdk_modules(self, seat: Hashable) -> list[str]:
        return list(self._sdk[seat])

    def packages(self, seat: Hashable, code: Hashable) -> tuple[str, ...]:
        return self._packages.get((seat, code), ())

    def learn(self, seat: Hashable, code: Hashable, imports: Mapping[str, float]) -> None:
        known, spent = self.packages(seat, code), self._spent[seat, code]
        for name, seconds in imports.items():
            if name.partition(".")[0] in SDK_PACKAGES:
                self._sdk[seat][name] = None
            elif name not in known:
                spent.update({name: seconds})
        has_room = len(set(self._packages.values())) < _MOST_WORKERS
        if has_room and spent.total() > _WORTH_A_WORKER_SECONDS:
            self._packages[seat, code] = (*known, *spent)
            spent.clear()
