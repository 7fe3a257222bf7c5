"""Runs coroutines in lock step, so that all that wait for a message share one round.

The order in which tasks run depends on the program alone. That keeps the three parties' byte streams
and PRG streams aligned without any tags.
"""

import hashlib
from collections import deque
from collections.abc import Callable, Coroutine, Generator
from dataclasses import dataclass
from time import perf_counter
from types import coroutine
from typing import Any, TypeVar

T = TypeVar("T")
Step = Coroutine[Any, Any, T]


@dataclass(slots=True)
class Account:
    """What one node of a program cost, and the evidence of its range checks."""

    sent: int = 0
    seconds: float = 0.0
    first_round: int = 0
    last_round: int = 0
    evidence: Any = None

    def add_evidence(self, data: Any) -> None:
        self.evidence = self.evidence or hashlib.sha256()
        self.evidence.update(data)


@dataclass(slots=True)
class _Task:
    step: Step[Any]
    account: Account
    on_done: Callable[[Any], None] | None


@coroutine
def next_round() -> Generator[Any, None, None]:
    yield True


@coroutine
def _park() -> Generator[Any, None, None]:
    yield False


class Scheduler:
    def __init__(self, after_step: Callable[[], None], after_round: Callable[[], None]) -> None:
        self.rounds = 0
        self.account = Account()
        self._after_step, self._after_round = after_step, after_round
        self._ready: deque[_Task] = deque()
        self._current: _Task | None = None

    def start(self, step: Step[T], on_done: Callable[[T], None] | None = None, account: Account | None = None) -> None:
        """Run `step` beside the current task, by default on its account."""
        self._ready.append(_Task(step, account or self.account, on_done))

    async def together(self, *steps: Step[Any]) -> list[Any]:
        """Run the steps in the same rounds and return their results."""
        parent, results = self._current, dict[int, Any]()
        assert parent is not None

        def collect(index: int) -> Callable[[Any], None]:
            def on_done(result: Any) -> None:
                results[index] = result
                if len(results) == len(steps):
                    self._ready.appendleft(parent)

            return on_done

        self._ready.extendleft(_Task(steps[i], self.account, collect(i)) for i in reversed(range(len(steps))))
        if steps:
            await _park()
        return [results.pop(index) for index in range(len(steps))]

    def run(self) -> None:
        ready, waiting = self._ready, list[_Task]()
        try:
            while ready:
                while ready:
                    self._advance(ready.popleft(), waiting)
                    self._after_step()
                self.rounds += bool(waiting)
                self._after_round()
                ready.extend(waiting)
                waiting.clear()
        finally:
            for task in (*ready, *waiting):
                task.step.close()
            ready.clear()
            self._current = None

    def _advance(self, task: _Task, waiting: list[_Task]) -> None:
        self._current, self.account = task, task.account
        started = perf_counter()
        try:
            if task.step.send(None):
                waiting.append(task)
        except StopIteration as finished:
            task.account.last_round = self.rounds
            if task.on_done:
                task.on_done(finished.value)
        task.account.seconds += perf_counter() - started
