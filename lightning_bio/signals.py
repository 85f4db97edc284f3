"""The signals that ask a command to stop."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

REQUEUE = getattr(signal, "SIGUSR1", None)  # Windows has none
STOP_SIGNALS = tuple(filter(None, (signal.SIGINT, signal.SIGTERM, REQUEUE)))


class Stopped(SystemExit):
    """Ends the process with the status that a shell gives to death by this signal."""

    def __init__(self, number: int) -> None:
        super().__init__(128 + number)
        self.number = number


def stop(number: int) -> NoReturn:
    raise Stopped(number)


@contextmanager
def on_stop_signals(handle: Callable[[int], object]) -> Iterator[None]:
    """Only the main thread receives signals; in another this does nothing."""
    numbers = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    before = {n: signal.signal(n, lambda number, _: handle(number)) for n in numbers}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler or signal.SIG_DFL)
