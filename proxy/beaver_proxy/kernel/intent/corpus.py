"""The model-labelled examples that the classifiers learn from: one kind a file, one example a line."""

from pathlib import Path

FOLDER = Path(__file__).with_name("examples")


def examples(*kinds: str) -> list[str]:
    return [line for kind in kinds for line in (FOLDER / f"{kind}.txt").read_text("utf-8").splitlines()]


def whole() -> tuple[list[str], list[str]]:
    """Sentences that call for all of a text, and sentences that do not."""
    return examples("whole", "jobs"), examples("lookups", "inputs", "rules", "chat", "documents")


def asks() -> tuple[list[str], list[str]]:
    """Sentences addressed to the model, and sentences of documents."""
    return examples("whole", "jobs", "lookups", "rules"), examples("documents")


def rules() -> tuple[list[str], list[str]]:
    """Rules and standing orders, and all other sentences."""
    return examples("rules", "jobs"), examples("documents", "chat", "lookups", "inputs")
