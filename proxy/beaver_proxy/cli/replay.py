"""`beaver replay`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from beaver_proxy.cli.failure import fail

if TYPE_CHECKING:
    from beaver_proxy.evaluate.replay import Bill, Comparison

_HEADINGS = ("model", "requests", "tokens direct", "with proxy", "bill direct", "with proxy", "ratio")


def replay(
    file: Annotated[
        typer.FileText,
        typer.Argument(
            help="JSON Lines of request bodies or batch lines; - reads stdin.",
            encoding="utf-8-sig",
            errors="surrogateescape",
        ),
    ],
    policy: Annotated[Path | None, typer.Option(help="The policy file.")] = None,
    tenant: Annotated[str, typer.Option(help="The policy's tenant that sends the requests.")] = "",
    gap: Annotated[float, typer.Option(min=0, help="Seconds between requests, for the caches' expiry.")] = 1,
) -> None:
    """Print what a log of requests would cost with and without the proxy. Nothing is sent."""
    from rich.console import Console
    from rich.progress import track

    from beaver_proxy.evaluate.replay import BadLine, Replay, parse
    from beaver_proxy.kernel.engine import Kernel
    from beaver_proxy.kernel.options import SetupError
    from beaver_proxy.policy import PolicyError, load

    console, skipped = Console(stderr=True), 0
    try:
        checked = load(policy)
        if tenant and tenant not in checked.tenants:
            fail(f"The policy has no tenant {tenant}. It has: {', '.join(checked.tenants) or 'none'}.")
        run = Replay(checked, Kernel(checked.models), tenant, gap)
        lines = track(file, "Replaying", console=console, transient=True, disable=not console.is_terminal)
        for number, line in enumerate(lines, 1):
            try:
                if line.strip():
                    run.add(parse(line))
            except BadLine as problem:
                skipped += 1
                console.out(f"line {number} is skipped: {problem}", highlight=False)
    except (PolicyError, SetupError) as error:
        fail(str(error))
    if not run.comparison.bills:
        fail("No request was found. Each line must be a request body in JSON, or a line of a batch file.")
    typer.echo(_report(run.comparison, skipped))


def _report(comparison: "Comparison", skipped: int) -> str:
    bills = comparison.bills
    rows = [_HEADINGS, *(_row(model, [bills[model]]) for model in sorted(bills))]
    rows.append(_row("total", list(bills.values())))
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    lines = ["  ".join([name.ljust(first), *map(str.rjust, cells, widths)]) for name, *cells in rows]
    decisions = ", ".join(f"{name} {count:,}" for name, count in comparison.decisions.most_common())
    lines += [
        "",
        f"Decisions: {decisions}.",
        "The bills are estimates for prompts only, with the prompt cache.",
    ]
    if not all(bill.priced for bill in bills.values()):
        lines.append("Models without a price are in no bill. Give them one under `prices:` in the policy.")
    if skipped:
        lines.append(f"Lines skipped: {skipped:,}.")
    return "\n".join(lines)


def _row(name: str, bills: list["Bill"]) -> tuple[str, ...]:
    requests, direct_tokens, tokens, direct, spent, priced = (
        sum(getattr(bill, field) for bill in bills)
        for field in ("requests", "direct_tokens", "tokens", "direct_usd", "usd", "priced")
    )
    money = (f"${direct:,.4f}", f"${spent:,.4f}") if priced else ("no price", "no price")
    ratio = f"{spent / direct:.2f}" if direct else "-"
    return name, f"{requests:,}", f"{direct_tokens:,}", f"{tokens:,}", *money, ratio
