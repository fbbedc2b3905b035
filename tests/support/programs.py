"""Other people's servers, started by the tests on loopback."""

import contextlib
import os
import random
import shutil
import socket
import subprocess
from itertools import islice

import pytest

from tests.support.proxy import wait_for


def program(name: str) -> str:
    """Its path. Without it the test is skipped, or in CI fails."""
    path = shutil.which(name) or shutil.which(name, path="/usr/sbin")
    return path or (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")


def free_ports(count: int) -> list[int]:
    """From below the range that the system hands out, where no connection can take one before it is used."""

    def is_free(port: int) -> bool:
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", port)):
            return True
        return False

    return list(islice(filter(is_free, random.SystemRandom().sample(range(20_000, 32_000), 200)), count))


def listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Daemon:
    """A command that listens on `port`. `options` are for `subprocess.Popen`."""

    def __init__(self, port: int, *command: object, **options) -> None:
        self._port, self._command, self._options = port, [str(word) for word in command], options

    def __enter__(self) -> "Daemon":
        try:
            self.start()
        except BaseException:
            self.stop()
            raise
        return self

    def __exit__(self, *_) -> None:
        self.stop()

    def start(self) -> None:
        self._process = subprocess.Popen(self._command, **self._options)
        wait_for(self._listens, 300)

    def stop(self) -> None:
        self._process.terminate()
        try:
            self._process.wait(30)
        finally:
            self._process.kill()

    def _listens(self) -> bool:
        assert self._process.poll() is None, f"{self._command[0]} has ended"
        return listens(self._port)
