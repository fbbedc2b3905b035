"""`beaver eval`."""

from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from beaver_proxy.cli.failure import fail
from beaver_proxy.kernel.options import Models, Scorer, SetupError

if TYPE_CHECKING:
    from beaver_proxy.evaluate.cases import Case
    from beaver_proxy.evaluate.recall import Score
    from beaver_proxy.kernel.engine import Kernel
    from beaver_proxy.settings import Budget

_BUDGETS = ("1000", "3000", "auto")
_MEAN = "mean of sets"

Results = dict[str, dict[str, "Score"]]
"""By set, and then by budget."""


def evaluate(
    files: Annotated[
        list[Path], typer.Argument(help="JSON Lines of documents and questions, or *.gz of them.")
    ],
    budget: Annotated[
        list[str] | None,
        typer.Option(
            "--budget",
            "-b",
            help="Tokens (3000) or a share (10%), forced; or auto, the default settings. Repeat it for more.",
            show_default=", ".join(_BUDGETS),
        ),
    ] = None,
    scorer: Annotated[Scorer, typer.Option(help="How pages are ranked.")] = "fast",
    sample: Annotated[int | None, typer.Option(min=1, help="Take only so many questions a file.")] = None,
    plot: Annotated[Path | None, typer.Option(help="Draw the curves in a .png, .svg or .pdf file.")] = None,
    policy: Annotated[Path | None, typer.Option(help="A policy file to take `models` from.")] = None,
) -> None:
    """Print how much labelled evidence survives, against the tokens kept. Nothing is sent."""
    from beaver_proxy.evaluate.cases import BadSet, read_sets
    from beaver_proxy.kernel.engine import Kernel
    from beaver_proxy.policy import PolicyError, load

    budgets = {text: _budget(text) for text in budget or _BUDGETS}
    if plot:
        _check_plot(plot)
    try:
        sets = read_sets(files, sample)
        results = _run(sets, budgets, scorer, Kernel(load(policy).models if policy else Models()))
    except (BadSet, PolicyError, SetupError) as error:
        fail(str(error))
    typer.echo(_report(results, {name: len(cases) for name, cases in sets.items()}))
    if plot:
        _draw(results, plot, scorer)


def _budget(text: str) -> "Budget":
    from beaver_proxy.policy import values

    try:
        return values.budget(text)
    except ValueError as error:
        fail(f"--budget: {error}")


def _check_plot(plot: Path) -> None:
    """Before the run, which may be long."""
    if plot.suffix.lower() not in (".png", ".svg", ".pdf"):
        fail(f"--plot: {plot} must end in .png, .svg or .pdf.")
    if not plot.parent.is_dir():
        fail(f"--plot: there is no folder {plot.parent}.")
    if not find_spec("matplotlib"):
        fail("--plot needs matplotlib. Run: pip install 'beaver-proxy[plot]'")


def _run(
    sets: dict[str, list["Case"]], budgets: dict[str, "Budget"], scorer: Scorer, kernel: "Kernel"
) -> Results:
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    from beaver_proxy.evaluate.recall import mean, score

    results: Results = {}
    with Progress(console=Console(stderr=True)) as progress:
        task = progress.add_task("", total=sum(map(len, sets.values())))
        for name, cases in sets.items():
            rows = []
            for case in cases:
                rows.append([score(case, budget, scorer, kernel) for budget in budgets.values()])
                progress.update(task, advance=1, description=escape(name))
            results[name] = dict(zip(budgets, map(mean, zip(*rows, strict=True)), strict=True))
        progress.update(task, description="Evaluated")
    if len(sets) > 1:
        results[_MEAN] = {label: mean(row[label] for row in results.values()) for label in budgets}
    return results


def _report(results: Results, sizes: dict[str, int]) -> str:
    from beaver_proxy.evaluate.figures import table

    *_, overall = results.values()
    rows = [["set", "questions", *(word for label in overall for word in (f"recall at {label}", "kept"))]]
    for name, scores in results.items():
        cells = (f"{share:.1%}" for score in scores.values() for share in (score.recall, score.kept))
        rows.append([name, f"{sizes.get(name, sum(sizes.values())):,}", *cells])
    notes = [
        f"At {label}, {decision}: {count:,} of {score.decisions.total():,} requests."
        for label, score in overall.items()
        for decision, count in score.decisions.most_common()
        if decision != "compressed"
    ]
    return "\n".join([table(rows), "", *notes]).rstrip()


def _draw(results: Results, plot: Path, scorer: Scorer) -> None:
    from beaver_proxy.evaluate.figures import draw

    curves = {name: [(s.tokens, s.recall) for s in scores.values()] for name, scores in results.items()}
    try:
        draw(curves, plot, f"Evidence recall, scorer: {scorer}", bold=[_MEAN])
    except OSError as error:
        fail(f"{plot} cannot be written: {error.strerror}.")
