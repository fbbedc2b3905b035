"""A real `beaver serve`, on a free port and with a state folder of its own.

with Proxy({"upstreams": {"default": {"url": upstream.url}}}) as proxy:
    openai.OpenAI(base_url=proxy.base_url, api_key="any")
"""

import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import httpx
import yaml

BEAVER = (sys.executable, "-c", "from beaver_proxy.cli import app; app()")


def wait_for(condition: Callable[[], object], seconds: float = 60):
    """The condition's first true value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, f"still not so after {seconds} s"
        time.sleep(0.01)
    return value


class Proxy:
    """`policy` is YAML or its data; without one, `options` must hold `--upstream`.

    `prelude` is Python that runs first in each of the proxy's processes, to put a fault or a limit into it.
    """

    def __init__(self, policy: dict | str | None, *options: str, env: dict | None = None, prelude: str = ""):
        assert policy is not None or "--upstream" in options, "the default upstream is not on loopback"
        self._scratch = tempfile.TemporaryDirectory(prefix="beaver-test-")
        self.folder = Path(self._scratch.name)
        self.policy_file = self.folder / "policy.yaml"
        main = self.folder / "main.py"
        main.write_text(f"{prelude}\nif __name__ == '__main__': {BEAVER[2]}")
        self._command = [sys.executable, str(main), "serve", "--port", "0", *options]
        self._env = os.environ | {"BEAVER_STATE_DIR": str(self.folder)} | (env or {})
        if policy is not None:
            self.write_policy(policy)
            self._command += ["--policy", str(self.policy_file)]

    def __enter__(self) -> "Proxy":
        with open(self.folder / "out", "w") as out, open(self.folder / "err", "w") as err:
            self.process = subprocess.Popen(self._command, stdout=out, stderr=err, env=self._env)
        try:
            wait_for(lambda: "OPENAI_BASE_URL" in self.output or self.process.poll() is not None, 600)
            assert self.process.poll() is None, self.errors
        except BaseException:
            self.stop()
            raise
        self.base_url = re.search(r"OPENAI_BASE_URL=(\S+)", self.output)[1]
        self.url = self.base_url.removesuffix("/v1")
        self.port = httpx.URL(self.url).port
        self.http = httpx.Client(base_url=self.url, timeout=60, trust_env=False)
        return self

    def __exit__(self, *_) -> None:
        self.http.close()
        self.stop()
        self._scratch.cleanup()

    def stop(self) -> None:
        self.process.terminate()
        try:
            self.process.wait(30)
        finally:
            self.process.kill()

    @property
    def output(self) -> str:
        return (self.folder / "out").read_text()

    @property
    def errors(self) -> str:
        return (self.folder / "err").read_text()

    def log(self, event: str = "request", **fields) -> list[dict]:
        """The lines so far of one kind, with the given values. They are written a moment after the reply."""
        entries = (json.loads(line) for line in self.errors.split("\n")[:-1] if line.startswith("{"))
        return [entry for entry in entries if entry.items() >= {"event": event, **fields}.items()]

    def used(self, tenant: str, client: httpx.Client | None = None, admin_key: str = "admin") -> float:
        """How much of its quota a tenant has used, as the worker that answers knows it."""
        figures = (client or self.http).get("/dashboard/figures", auth=("", admin_key)).json()
        return next(quota["used"] for quota in figures["quotas"] if quota["tenant"] == tenant)

    def write_policy(self, policy: dict | str) -> None:
        self.policy_file.write_text(policy if isinstance(policy, str) else yaml.safe_dump(policy))

    def reload(self, policy: dict | str) -> dict:
        """Edits the policy, and returns the log line that takes or rejects it."""
        before = {event: len(self.log(event)) for event in ("policy-reloaded", "policy-rejected")}
        self.write_policy(policy)
        lines = wait_for(lambda: [line for event, seen in before.items() for line in self.log(event)[seen:]])
        return lines[0]
