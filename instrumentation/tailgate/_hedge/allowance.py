"""The cap on second copies, which keeps a slow spell from doubling the load."""

BURST = 10


class Allowance:
    """Each call earns `share` of a copy, and up to `BURST` copies can be saved.

    It has no lock, which a fork could strand; a rare lost update moves it by one copy.
    """

    def __init__(self, share: float) -> None:
        self._share = share
        self._saved: float = BURST if share else 0

    def earn(self, calls: int = 1) -> None:
        self._saved = min(self._saved + calls * self._share, BURST)

    def spend(self) -> bool:
        if self._saved < 1:
            return False
        self._saved -= 1
        return True
