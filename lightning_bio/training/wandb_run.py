"""The life of one W&B run: online where that works, and otherwise offline for `wandb sync`."""

import logging
import os
import shlex
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Timer
from typing import Any, ClassVar

import psutil
import wandb

log = logging.getLogger(__name__)

# System monitoring probes cloud metadata addresses, and offline means no connection at all.
_NO_CONNECTIONS = {"x_disable_stats": True, "x_disable_meta": True, "x_disable_machine_info": True}
_TIMEOUTS = {"init_timeout": 30, "finish_timeout": 60}  # seconds
_SECONDS_TO_STOP = 10.0


class WandbRun:
    """Starts a run, or resumes it by its id. `arguments` are those of `wandb.init`."""

    # Shared, so that a command waits for a failing server once, and not for each of its folds.
    server_failed: ClassVar[bool] = False

    def __init__(self, offline: bool, resumed: bool, **arguments: Any) -> None:
        self.offline, self.resumed, self.arguments = offline, resumed, arguments
        self.client = self._start()
        self.earlier_rows = self._rows_on_server()
        self.rows: list[Mapping[str, float]] = []

    @property
    def location(self) -> str:
        if not self.client.offline:
            return str(self.client.url)
        return f"offline; to upload: wandb sync {_quoted(self._folder.parent)}/offline-run-*"

    def log_row(self, row: Mapping[str, float]) -> None:
        self.rows.append(row)
        with suppress(ConnectionError):  # `finish` sends it again
            self.client.log(dict(row))

    @contextmanager
    def staging(self) -> Iterator[None]:
        """Artifacts logged within wait beside the run, not in a home that may be read-only."""
        given = os.environ.get("WANDB_DATA_DIR")
        os.environ["WANDB_DATA_DIR"] = given or str(self._folder.parent)
        try:
            yield
        finally:
            if given is None:
                del os.environ["WANDB_DATA_DIR"]

    def finish(self, exit_code: int, preempted: bool) -> None:
        try:
            self._finish(exit_code, preempted)
        except Exception:  # a scheduler's SIGTERM also ends W&B's own process, at any point
            self._restart()
            self._finish(exit_code, preempted)

    @property
    def _folder(self) -> Path:
        return Path(self.client.dir).parent

    def _rows_on_server(self) -> int:
        return int(self.client.summary.get("_step", -1)) + 1 if self.client.resumed else 0

    def _start(self) -> wandb.Run:
        if not (self.offline or WandbRun.server_failed):
            try:
                if _logged_in():
                    return self._init(offline=False)
            except (wandb.Error, TimeoutError) as error:
                WandbRun.server_failed = True
                log.warning(
                    "W&B's server is down or refuses, so W&B continues offline. (%s)", error
                )
                if wandb.run is None:  # a caller's own run must go on
                    _stop_service()  # which would hold on to this run's id
        return self._init(offline=True)

    def _init(self, offline: bool) -> wandb.Run:
        settings: dict[str, Any] = {"console": "off", "finish_timeout_raises": True}
        for name, seconds in _TIMEOUTS.items():
            settings[name] = float(os.environ.get(f"WANDB_{name.upper()}", seconds))
        if offline:
            settings |= _NO_CONNECTIONS | {"mode": "offline"}
        client = wandb.init(
            # `wandb sync` appends a resumed run, so it would repeat what had arrived online.
            resume="allow" if offline or self.resumed else None,
            reinit="create_new",
            settings=wandb.Settings(**settings),
            **self.arguments,
        )
        client.define_metric("*", step_metric="step")
        return client

    def _finish(self, exit_code: int, preempted: bool) -> None:
        if preempted:
            self.client.mark_preempting()
        try:
            self.client.finish(exit_code=exit_code)
        except TimeoutError:
            WandbRun.server_failed = True
            command = f"wandb sync --include-online {_quoted(self._folder)}"
            log.warning("W&B's server stopped answering. To upload the rest: %s", command)

    def _restart(self) -> None:
        """Resume the run in a new service, with the rows that the old one had not delivered."""
        _stop_service()
        if self.client.offline:
            shutil.rmtree(self._folder)  # the new log replaces it
        self.resumed = True
        self.client = self._start()
        delivered = max(0, self._rows_on_server() - self.earlier_rows)
        for row in self.rows[delivered:]:
            self.client.log(dict(row))


def _logged_in() -> bool:
    """By wandb's own settings and credentials. Raises if the server does not accept them."""
    if wandb.run is not None:  # the caller's own, during which `login` does nothing
        return not wandb.run.offline
    return wandb.login(prompt=False)


def _stop_service() -> None:
    watchdog = Timer(_SECONDS_TO_STOP, _kill_service)  # with the server down, it may never end
    watchdog.start()
    try:
        with suppress(SystemExit, ConnectionError):  # raised if the service had been killed
            wandb.teardown()
    finally:
        watchdog.cancel()


def _kill_service() -> None:
    for child in psutil.Process().children():
        with suppress(psutil.NoSuchProcess):
            if child.name().startswith("wandb-core"):
                child.kill()


def _quoted(path: Path) -> str:
    return shlex.quote(os.path.relpath(path))
