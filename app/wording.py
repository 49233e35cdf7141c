"""Phrases that several messages share."""


def and_more(total: int, shown: int) -> list[str]:
    """The line that ends a list which was cut short, if it was."""
    return [f"and {total - shown} more"] if total > shown else []


def the_extra(name: str) -> str:
    return (
        f"the extra `{name}`: run pip install '/path/to/spangate[{name}]', "
        "with the path of the project's folder"
    )
