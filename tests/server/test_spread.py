"""Several workers hold about as many connections each, and stop with their supervisor."""

import asyncio
import contextlib
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import psutil
import pytest

from beaver_proxy.server.spread import PAUSE
from tests.support.apis import PATHS, events, request
from tests.support.clients import dial, status
from tests.support.proxy import Proxy, wait_for
from tests.support.upstream import send_events

# However busy the machine, a worker is waited for.
PATIENT = "import beaver_proxy.server.spread as spread; spread.PATIENCE = 60"
REPORT_SIGNALS = """
from uvicorn.supervisors.multiprocess import Multiprocess

def handle_signals(self, handle=Multiprocess.handle_signals):
    if self.signal_queue:
        handle(self)
        print("signal handled", flush=True)

Multiprocess.handle_signals = handle_signals
"""
REPORT_STARVING = """
import errno, os, socket, time

def accept(self, accept=socket.socket.accept):
    try:
        return accept(self)
    except OSError as error:
        if error.errno == errno.EMFILE:
            os.write(1, f"starved {os.getpid()} {time.monotonic()}\\n".encode())
        raise

socket.socket.accept = accept
"""


def workers(proxy):
    children = psutil.Process(proxy.process.pid).children()
    return [child for child in children if "spawn_main" in " ".join(child.cmdline())]


def callers(proxy, worker):
    """The ports of the clients that a worker holds."""
    return {c.raddr.port for c in worker.net_connections() if c.raddr and c.laddr.port == proxy.port}


def test_a_newcomer_goes_to_the_worker_with_fewest_connections():
    def connect(count):
        for _ in range(count):
            connection = stack.enter_context(dial(proxy, "GET /healthz"))
            assert connection.recv(100).startswith(b"HTTP/1.1 200")
            held[connection.getsockname()[1]] = connection

    proxy = Proxy(None, "--upstream", "echo", "--workers", "2", prelude=PATIENT)
    with proxy, contextlib.ExitStack() as stack:
        one, other = workers(proxy)
        held = {}
        connect(2)
        assert len(callers(proxy, one)) == len(callers(proxy, other)) == 1
        connect(10)
        assert len(callers(proxy, one)) == len(callers(proxy, other)) == 6
        for port in callers(proxy, one):
            held[port].close()
        wait_for(lambda: not callers(proxy, one))
        connect(5)
        assert (len(callers(proxy, one)), len(callers(proxy, other))) == (5, 6)


def test_a_worker_that_is_stuck_is_passed_over():
    with Proxy(None, "--upstream", "echo", "--workers", "2") as proxy:
        stuck, _ = workers(proxy)
        stuck.suspend()
        try:
            connections = [dial(proxy, "GET /healthz") for _ in range(4)]
            assert [status(connection) for connection in reversed(connections)] == [200] * 4
            assert stuck.is_running()
        finally:
            stuck.resume()


@pytest.mark.parametrize("name", ["SIGHUP", "SIGTTIN", "SIGTTOU"])
def test_a_signal_leaves_the_workers_in_their_seats(name):
    proxy = Proxy(None, "--upstream", "echo", "--workers", "2", prelude=PATIENT + REPORT_SIGNALS)
    with proxy, contextlib.ExitStack() as stack:
        before = workers(proxy)
        proxy.process.send_signal(getattr(signal, name))
        wait_for(lambda: "signal handled" in proxy.output)
        assert workers(proxy) == before
        for _ in range(6):
            assert stack.enter_context(dial(proxy, "GET /healthz")).recv(100).startswith(b"HTTP/1.1 200")
        assert [len(callers(proxy, worker)) for worker in before] == [3, 3]


def test_workers_finish_their_replies_and_stop_when_the_supervisor_is_killed(upstream, tmp_path):
    def listens(worker):
        with contextlib.suppress(psutil.NoSuchProcess, psutil.AccessDenied):
            return any(held.status == psutil.CONN_LISTEN for held in worker.net_connections())

    def runs(worker):
        with contextlib.suppress(psutil.NoSuchProcess):
            return worker.is_running() and worker.status() != psutil.STATUS_ZOMBIE

    async def answer_later(received):
        await asyncio.to_thread(closed.wait, 120)
        return await send_events(received, sent)

    sent, closed = events("chat", ("word ",) * 3), threading.Event()
    upstream.script = answer_later
    proxy = Proxy(None, "--upstream", upstream.url, "--workers", "2", env={"TMPDIR": str(tmp_path)})
    with proxy, ThreadPoolExecutor(1) as pool:
        orphans = workers(proxy)
        try:
            reply = pool.submit(proxy.http.post, PATHS["chat"], json=request("chat", stream=True))
            wait_for(lambda: upstream.requests)
            proxy.process.kill()
            wait_for(lambda: not any(map(listens, orphans)))
            closed.set()
            assert reply.result().content == b"".join(sent)
            wait_for(lambda: not any(map(runs, orphans)))
        finally:
            closed.set()
            for worker in filter(runs, orphans):
                worker.kill()


@pytest.mark.skipif(sys.platform != "linux", reason="sets the limits of another process")
def test_a_worker_with_no_descriptor_free_pauses_and_then_accepts():
    def failures(worker):
        lines = (line.split() for line in proxy.output.split("\n")[:-1])
        return [float(words[2]) for words in lines if words[:2] == ["starved", str(worker.pid)]]

    with Proxy(None, "--upstream", "echo", "--workers", "2", prelude=REPORT_STARVING) as proxy:
        both = workers(proxy)
        soft, hard = both[0].rlimit(psutil.RLIMIT_NOFILE)
        for worker in both:
            worker.rlimit(psutil.RLIMIT_NOFILE, (3, hard))
        waiting = dial(proxy, "GET /healthz")
        wait_for(lambda: all(failures(worker)[4:] for worker in both))
        for worker in both:
            worker.rlimit(psutil.RLIMIT_NOFILE, (soft, hard))
            # A busy machine can only lengthen the gaps.
            assert all(later - earlier > PAUSE / 2 for earlier, later in pairwise(failures(worker)))
        assert status(waiting) == 200
