"""Amounts of memory, as people write them, and the rounding of sizes."""

import re

from workloads.errors import BadInput

_SIZE = re.compile(r"\s*(\d{1,20}\.?\d*(?:e\+?\d{1,2})?)\s*(?:([kmgt])(i?))?b?\s*", re.IGNORECASE)


def parse_bytes(size: int | float | str, key: str = "device_memory") -> int:
    """Returns the bytes in a number, or in a text such as "40GB" (10⁹ each) or "512 MiB" (2²⁰ each).

    Raises BadInput, naming `key`, for anything else and for zero.
    """
    if match := _SIZE.fullmatch(str(size)):
        number, prefix, binary = match.groups()
        unit = (1024 if binary else 1000) ** ("kmgt".index(prefix.lower()) + 1) if prefix else 1
        if count := int(float(number) * unit):
            return count
    raise BadInput(f'{key} = {size!r} is not an amount of memory; write bytes, or a text such as "40GB"')


def ceil_div(count: int, per_group: int) -> int:
    """Returns how many groups of `per_group` it takes to hold `count` things."""
    return -(-count // per_group)


def power_of_two_within(limit: int) -> int:
    """Returns the largest power of two that is at most `limit`, and at least 1."""
    return 2 ** (max(1, limit).bit_length() - 1)
