"""Several workers hold about as many connections each."""

import contextlib

import psutil

from tests.support.clients import dial, status
from tests.support.proxy import Proxy, wait_for

# However busy the machine, a worker is waited for.
PATIENT = "import beaver_proxy.server.spread as spread; spread.PATIENCE = 60"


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
