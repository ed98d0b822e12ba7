"""Spreading this host's workers evenly over its GPUs."""

import os
from collections import Counter
from collections.abc import Iterable

_VISIBLE = "CUDA_VISIBLE_DEVICES"


def least_used_card(gpus: int, in_use: Iterable[str | None]) -> str:
    """By the name that a child of this process must give it."""
    listed = os.environ.get(_VISIBLE)
    cards = [name.strip() for name in listed.split(",")][:gpus] if listed else [*map(str, range(gpus))]
    return min(cards, key=Counter(in_use).__getitem__)


def use_card(card: str | None) -> dict[str, str]:
    """The environment of a process that is to see no other. CUDA reads it at its first use."""
    return {} if card is None else {_VISIBLE: card}
