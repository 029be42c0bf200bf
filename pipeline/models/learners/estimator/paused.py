"""A fit that waits after each round, for libraries that call back and cannot be resumed exactly."""

import atexit
import weakref
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from threading import Thread
from typing import Generic, TypeVar

Report = TypeVar("Report")


class Paused(Generic[Report]):
    """Runs `fit(go_on)` on a thread of its own, which works only while a caller waits for it.

    The fit passes a report to `go_on` after each round, and ends if the answer is False.
    """

    def __init__(self, fit: Callable[[Callable[[Report], bool]], None]) -> None:
        # The thread must not refer to `self`, so that a fit which nobody holds is told to end.
        answers, reports = SimpleQueue[bool](), SimpleQueue[Report | None]()
        outcome = Future[None]()

        def go_on(report: Report) -> bool:
            reports.put(report)
            return answers.get()

        def work() -> None:
            try:
                if answers.get():
                    fit(go_on)
                outcome.set_result(None)
            except BaseException as error:
                outcome.set_exception(error)
            reports.put(None)
            atexit.unregister(end)

        def end() -> None:
            answers.put(False)
            thread.join()

        self._answers, self._reports, self._outcome, self._end = answers, reports, outcome, end
        thread = Thread(target=work, daemon=True)
        thread.start()
        weakref.finalize(self, answers.put, False)
        atexit.register(end)  # Python aborts if it exits while a thread is inside the library.

    def next_round(self) -> Report | None:
        """None once the fit has ended by itself. Its error is raised here."""
        if not self._outcome.done():
            self._answers.put(True)
            if (report := self._reports.get()) is not None:
                return report
        return self._outcome.result()

    def stop(self) -> None:
        """Let the fit finish its model with the rounds that it has."""
        self._end()
        self._outcome.result()
