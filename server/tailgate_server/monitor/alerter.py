"""Turns each look into messages: recorded first, then handed to the couriers."""

import time
from itertools import count
from urllib.parse import urlencode

from tailgate_analysis.alerting import AlertState, Evaluation, Message, advance, notifications_for
from tailgate_budgets.model import Destination
from tailgate_server.monitor.delivery import Courier
from tailgate_server.monitor.records import Letter, Records

_GRACE_S = 2


class Alerter:
    def __init__(self, records: Records, dashboard_url: str | None) -> None:
        self.couriers: dict[str, Courier] = {}
        # Messages for a destination that is not declared wait for it to come back.
        self.ledger, self._unclaimed = records.load()
        self._numbers = count(max((letter.number for letter in self._unclaimed), default=0) + 1)
        self._records = records
        self._dashboard_url = dashboard_url

    def consider(self, look: Evaluation) -> None:
        destinations = look.declarations.alerts
        ledger = self.ledger.model_copy(deep=True)
        ended = advance(ledger, look)
        letters = [
            Letter(next(self._numbers), destination.name, self._linked(message, look))
            for destination in destinations
            for message in notifications_for(destination, ledger, ended, look.time)
        ]
        ledger.notified = {d.name: ledger.notified[d.name] for d in destinations}
        if letters or _outline(ledger) != _outline(self.ledger):
            self._records.save(ledger, letters)
        self.ledger = ledger
        self._unclaimed += letters
        self._employ(destinations)
        for name, courier in self.couriers.items():
            own = [letter for letter in self._unclaimed if letter.destination == name]
            courier.hand(own, self._to_repeat(courier.destination, look))
        self._unclaimed = [x for x in self._unclaimed if x.destination not in self.couriers]

    def stop(self) -> None:
        deadline = time.monotonic() + _GRACE_S
        for courier in self.couriers.values():
            courier.stop()
        for courier in self.couriers.values():
            courier.join(max(deadline - time.monotonic(), 0))

    def _employ(self, destinations: tuple[Destination, ...]) -> None:
        """A changed destination gets a new courier, and so is tried at once."""
        couriers = {}
        for name, courier in self.couriers.items():
            if courier.destination in destinations:
                couriers[name] = courier
            else:
                courier.stop()
                courier.join(_GRACE_S)
                self._unclaimed[:0] = courier.waiting.copy()
        for destination in destinations:
            if destination.name not in couriers:
                couriers[destination.name] = Courier(destination, self._records.strike)
        self.couriers = couriers

    def _to_repeat(self, destination: Destination, look: Evaluation) -> list[Message]:
        keys = self.ledger.notified[destination.name] if destination.type == "alertmanager" else []
        return [
            self._linked(Message(time=look.time, alerts=[self.ledger.open[key]]), look)
            for key in keys
        ]

    def _linked(self, message: Message, look: Evaluation) -> Message:
        if base := look.declarations.dashboard_url or self._dashboard_url:
            query = urlencode({"action": message.alerts[0].action})
            message.url = f"{base.rstrip('/')}/action?{query}"
        return message


def _outline(ledger: AlertState) -> object:
    """What is worth a write. Measurements change with every look, and the next one has them."""
    targets = {key: alert.values.get("target") for key, alert in ledger.open.items()}
    return (
        targets,
        ledger.missing_since,
        {name: keys for name, keys in ledger.notified.items() if keys},
    )
