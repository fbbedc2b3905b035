"""The `beaver` command. Each subcommand imports what is slow to load only when it runs."""

import typer

app = typer.Typer(
    help="Keep the parts of a long prompt that matter.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


@app.callback()
def main() -> None:
    pass
