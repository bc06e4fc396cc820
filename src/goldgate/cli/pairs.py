"""Repeatable flags of the form NAME=VALUE."""

from collections.abc import Sequence

import click


def as_pairs(
    context: click.Context, option: click.Parameter, given: Sequence[str]
) -> dict[str, str]:
    """An option's callback."""
    for pair in given:
        if "=" not in pair:
            raise click.BadParameter(f"`{pair}` is not of the form {option.metavar}")
    return dict(pair.split("=", 1) for pair in given)
