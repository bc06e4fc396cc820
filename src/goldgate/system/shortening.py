"""Fit several texts into one limit."""

from collections.abc import Iterable


def fair_share(texts: Iterable[str], room: int) -> int:
    """Return the length to cut longer texts to, so that all fit and none crowds out another."""
    sizes, left = sorted(map(len, texts)), room
    for done, size in enumerate(sizes):
        if size > (share := left // (len(sizes) - done)):
            return share
        left -= size
    return room
