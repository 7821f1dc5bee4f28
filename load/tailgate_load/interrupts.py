"""Counts Ctrl-C in place of raising, so that what was measured can still be stored."""

import signal


class Interrupts:
    count = 0

    def note(self, number: int) -> None:
        self.count += 1 if number == signal.SIGINT else 2  # a supervisor will not wait
