"""Turns each evaluation into messages, which are stored first and then queued for delivery."""

import time
from itertools import count
from urllib.parse import urlencode

from tailgate_analysis.alerting import AlertState, Evaluation, Message, advance, notifications_for
from tailgate_budgets.model import Destination
from tailgate_server.monitor.delivery import DeliveryWorker
from tailgate_server.monitor.records import QueuedMessage, Records

_GRACE_S = 2


class Alerter:
    def __init__(self, records: Records, dashboard_url: str | None) -> None:
        self.workers: dict[str, DeliveryWorker] = {}
        # Messages for a destination that is not declared wait for it to come back.
        self._term, (state, rows) = records.term, records.load()
        self._unassigned = [
            QueuedMessage(n, to, Message.model_validate_json(m)) for n, to, m in rows
        ]
        self.state = AlertState.model_validate_json(state or "{}")
        self._numbers = count(max((queued.number for queued in self._unassigned), default=0) + 1)
        self._records = records
        self._dashboard_url = dashboard_url

    def update(self, evaluation: Evaluation) -> None:
        destinations = evaluation.declarations.alerts
        state = self.state.model_copy(deep=True)
        ended = advance(state, evaluation)
        messages = [
            QueuedMessage(next(self._numbers), destination.name, self._linked(message, evaluation))
            for destination in destinations
            for message in notifications_for(destination, state, ended, evaluation.time)
        ]
        state.notified = {d.name: state.notified[d.name] for d in destinations}
        if messages or _outline(state) != _outline(self.state):
            rows = [(x.number, x.destination, x.message.model_dump_json()) for x in messages]
            self._records.save(state.model_dump_json(), rows)
        self.state = state
        self._unassigned += messages
        self._update_workers(destinations)
        for name, worker in self.workers.items():
            own = [queued for queued in self._unassigned if queued.destination == name]
            worker.enqueue(own, self._to_repeat(worker.destination, evaluation))
        self._unassigned = [x for x in self._unassigned if x.destination not in self.workers]

    def stop(self) -> None:
        deadline = time.monotonic() + _GRACE_S
        for worker in self.workers.values():
            worker.stop()
        for worker in self.workers.values():
            worker.join(max(deadline - time.monotonic(), 0))

    def _update_workers(self, destinations: tuple[Destination, ...]) -> None:
        """A changed destination gets a new worker, and so is tried at once."""
        workers = {}
        for name, worker in self.workers.items():
            if worker.destination in destinations:
                workers[name] = worker
            else:
                worker.stop()
                worker.join(_GRACE_S)
                self._unassigned[:0] = worker.waiting.copy()
        for destination in destinations:
            if destination.name not in workers:
                workers[destination.name] = DeliveryWorker(
                    destination, self._records.remove, lambda: self._records.term == self._term
                )
        self.workers = workers

    def _to_repeat(self, destination: Destination, evaluation: Evaluation) -> list[Message]:
        keys = self.state.notified[destination.name] if destination.type == "alertmanager" else []
        return [
            self._linked(Message(time=evaluation.time, alerts=[self.state.open[key]]), evaluation)
            for key in keys
        ]

    def _linked(self, message: Message, evaluation: Evaluation) -> Message:
        if base := evaluation.declarations.dashboard_url or self._dashboard_url:
            query = urlencode({"action": message.alerts[0].action})
            message.url = f"{base.rstrip('/')}/action?{query}"
        return message


def _outline(state: AlertState) -> object:
    """What is worth a write. Measurements are not, since the next evaluation has new ones."""
    targets = {key: alert.values.get("target") for key, alert in state.open.items()}
    return (
        targets,
        state.missing_since,
        {name: keys for name, keys in state.notified.items() if keys},
    )
