"""The proxy under load: python -m benchmarks.soak {streams | mixed | flood}

Every request carries a tag of its own, which the upstream repeats in each event, so that a lost or crossed
reply shows. The client, the upstream and a real `beaver serve` share the machine.
"""

import asyncio
import contextlib
import json
import multiprocessing
import random
import re
import resource
import statistics
import time
import uuid
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass

import aiohttp
import psutil
import typer
from aiohttp import web
from aiohttp.test_utils import RawTestServer

from tests.support import apis
from tests.support.proxy import Proxy
from tests.support.upstream import api_of, reset_connection, send_events

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)

Times = dict[str, list[float]]
"""The milliseconds of each request, by what became of it."""

_TAG = re.compile(rb"tag-[0-9a-f]{32}")
_EVENTS = 10


class Upstream:
    """Does what a request's `x-act` header says: `whole`, `stream`, `hold`, `reset` or `refuse`."""

    def __init__(self) -> None:
        self.held = 0
        self.release = asyncio.Event()

    async def handle(self, request: web.BaseRequest) -> web.StreamResponse:
        tag, act = _TAG.search(await request.content.read())[0].decode(), request.headers["x-act"]
        api = api_of(request)
        if act in ("whole", "refuse"):
            return web.json_response(apis.reply(api) | {"id": tag}, status=200 if act == "whole" else 429)
        first, *rest = apis.events(api, (tag,) * _EVENTS)
        response = await send_events(request, [first], pause=0.01)
        if act == "reset":
            reset_connection(request)
            return response
        if act == "hold":
            self.held += 1
            await self.release.wait()
        for event in rest:
            await response.write(event)
            await asyncio.sleep(0.02)
        return response


@dataclass
class Rig:
    upstream: Upstream
    proxy: Proxy
    client: aiohttp.ClientSession

    async def call(
        self, act: str, api: str = "chat", context: str = "", tenant: str = "a", leave=False
    ) -> str:
        """What became of one request: `right`, `left`, `shed`, `lost` or `crossed`."""
        tag = f"tag-{uuid.uuid4().hex}"
        context = context and f"{uuid.uuid4().hex}\n{context}"  # so that no cache has seen it
        body = json.dumps(apis.request(api, context, user=tag)).encode()
        headers = {"api-key": tenant, "x-act": act}
        try:
            async with self.client.post(apis.PATHS[api], data=body, headers=headers) as reply:
                if reply.status == 503 and "retry-after" in reply.headers:
                    return "shed"
                if leave:
                    return "left"
                content = await reply.read()
        except aiohttp.ClientError:
            return "lost"
        if set(_TAG.findall(content)) - {tag.encode()}:
            return "crossed"
        if act == "reset":
            return "right" if b"upstream-failed" in content else "lost"
        streamed = b"".join(apis.events(api, (tag,) * _EVENTS))
        expected = (
            json.dumps(apis.reply(api) | {"id": tag}).encode() if act in ("whole", "refuse") else streamed
        )
        return "right" if content == expected else "lost"

    async def health(self) -> str:
        async with self.client.get("/healthz") as reply:
            return "right" if reply.status == 200 else "lost"

    def footprint(self) -> str:
        process = psutil.Process(self.proxy.process.pid)
        return f"{process.memory_info().rss / 2**20:.0f} MB, {process.num_fds()} file descriptors"


@contextlib.asynccontextmanager
async def rig() -> AsyncIterator[Rig]:
    upstream = Upstream()
    async with RawTestServer(upstream.handle, backlog=4096) as server:
        tenants = {"a": {"keys": "a"}, "b": {"keys": "b", "quota": {"tokens_per_day": 10**13}}}
        with Proxy(
            {"upstreams": {"default": {"url": str(server.make_url("/v1"))}}, "tenants": tenants}
        ) as proxy:
            async with aiohttp.ClientSession(proxy.url, connector=aiohttp.TCPConnector(limit=0)) as client:
                yield Rig(upstream, proxy, client)
            for fault in proxy.log("fault"):
                print(fault)


def run(scenario: Callable[[Rig], Awaitable[Counter[str]]]) -> None:
    async def main() -> Counter[str]:
        async with rig() as running:
            print(f"At the start: {running.footprint()}")
            return await scenario(running)

    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    results = Counter(lost=0, crossed=0)
    results.update(asyncio.run(main()))
    print(", ".join(f"{count:,} {result}" for result, count in results.most_common()))
    raise typer.Exit(1 if results["lost"] or results["crossed"] else 0)


@app.command()
def streams(count: int = 1000, rounds: int = 3) -> None:
    """Hold this many streams open at once, over all four APIs, and then let them finish."""

    async def scenario(rig: Rig) -> Counter[str]:
        results: Counter[str] = Counter()
        for _ in range(rounds):
            rig.upstream.held, rig.upstream.release = 0, asyncio.Event()
            calls = [asyncio.create_task(rig.call("hold", list(apis.PATHS)[n % 4])) for n in range(count)]
            while rig.upstream.held + sum(call.done() for call in calls) < count:
                await asyncio.sleep(0.1)
            print(f"With {rig.upstream.held:,} open: {rig.footprint()}")
            rig.upstream.release.set()
            results.update(await asyncio.gather(*calls))
        return results

    run(scenario)


@app.command()
def mixed(minutes: float = 10, clients: int = 32) -> None:
    """Short and long requests, streamed and not, with refusals, resets and clients that leave."""
    contexts = [apis.document(seed, sentences) for seed, sentences in enumerate((900, 3000, 12_000))]

    async def client(rig: Rig, chance: random.Random, deadline: float, results: Counter[str]) -> None:
        while time.monotonic() < deadline:
            (act,) = chance.choices(["whole", "stream", "reset", "refuse"], [45, 45, 5, 5])
            context = chance.choice(contexts) if chance.random() < 0.1 else ""
            api, tenant = chance.choice(list(apis.PATHS)), chance.choice("ab")
            results[await rig.call(act, api, context, tenant, leave=chance.random() < 0.05)] += 1

    async def scenario(rig: Rig) -> Counter[str]:
        results: Counter[str] = Counter()
        deadline = time.monotonic() + 60 * minutes
        work = asyncio.gather(*(client(rig, random.Random(n), deadline, results) for n in range(clients)))
        for tenth in range(1, 11):
            await asyncio.sleep(6 * minutes)
            print(
                f"{tenth * minutes / 10:5.1f} min: {results.total():,} requests, {rig.footprint()}",
                flush=True,
            )
        await work
        return results

    run(scenario)


@app.command()
def flood(seconds: float = 20, clients: int = 400) -> None:
    """One tenant floods prompts of about 128k tokens, from a process of its own, while others are timed."""
    modest = apis.document(1, 1450)

    async def probe(rig: Rig, span: float, results: Counter[str]) -> None:
        probes = {
            "/healthz": rig.health,
            "short, another tenant": lambda: rig.call("whole", tenant="b"),
            "short, the flooding tenant": lambda: rig.call("whole"),
            "16k tokens, another tenant": lambda: rig.call("whole", context=modest, tenant="b"),
        }
        times: dict[str, Times] = {name: {} for name in probes}
        deadline = time.monotonic() + span
        while time.monotonic() < deadline:
            results.update([await _timed(call(), times[name]) for name, call in probes.items()])
            await asyncio.sleep(0.05)
        for name in probes:
            _print_times(name, times[name])

    async def scenario(rig: Rig) -> Counter[str]:
        results: Counter[str] = Counter()
        print("Alone")
        await probe(rig, seconds / 4, results)
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as flooder:
            await asyncio.wrap_future(flooder.submit(_pour, rig.proxy.url, 0, 0))  # its imports
            pouring = asyncio.wrap_future(flooder.submit(_pour, rig.proxy.url, seconds + 2, clients))
            await asyncio.sleep(2)
            print(f"Under a flood from {clients} clients")
            await probe(rig, seconds, results)
            print(f"  {rig.footprint()}")
            _print_times("the flood", await pouring)
        return results

    run(scenario)


def _pour(url: str, seconds: float, clients: int) -> Times:
    """Each client sends again as soon as it is answered, or a second after it is shed."""
    template = json.dumps(
        apis.request("chat", f"NEW\n{apis.document(0, 11_600)}", user=f"tag-{0:032}")
    ).encode()
    deadline, times = time.monotonic() + seconds, {}

    async def send(session: aiohttp.ClientSession) -> str:
        body = template.replace(b"NEW", uuid.uuid4().hex.encode(), 1)
        async with session.post(apis.PATHS["chat"], data=body) as reply:
            await reply.read()
            return {200: "served", 503: "shed"}.get(reply.status, "lost")

    async def client(session: aiohttp.ClientSession) -> None:
        await asyncio.sleep(random.random() * 2)
        while time.monotonic() < deadline:
            await asyncio.sleep(await _timed(send(session), times) == "shed")

    async def main() -> None:
        headers, connector = {"api-key": "a", "x-act": "whole"}, aiohttp.TCPConnector(limit=0)
        async with aiohttp.ClientSession(url, connector=connector, headers=headers) as session:
            await asyncio.gather(*(client(session) for _ in range(clients)))

    asyncio.run(main())
    return times


async def _timed(call: Awaitable[str], times: Times) -> str:
    started = time.perf_counter()
    result = await call
    times.setdefault(result, []).append(1000 * (time.perf_counter() - started))
    return result


def _print_times(name: str, times: Times) -> None:
    for result, ms in times.items():
        slow = sorted(ms)[len(ms) * 99 // 100]
        figures = f"median {statistics.median(ms):8.1f} ms, 99th percentile {slow:8.1f} ms"
        print(f"  {name:28} {len(ms):6,} {result:6} {figures}")


if __name__ == "__main__":
    app()
