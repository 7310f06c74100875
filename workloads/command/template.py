"""Words with {name} placeholders."""

import json
import re
import string

from search_spaces.parameters import Config

_PLACEHOLDER = re.compile(r"\{\{([^\W\d]\w*)\}\}|\{([^\W\d]\w*)\}")


class Template:
    """`{{name}}` is a literal `{name}`. Other braces are all doubled, as for `str.format`, or all left as they are."""

    def __init__(self, text: str) -> None:
        self._pieces = _format_pieces(text) or _loose_pieces(text)  # (literal text, the name after it or None)
        self.names = [name for _, name in self._pieces if name]

    def fill(self, values: Config) -> str | None:
        """Returns the text with `values` in its placeholders, or None where it needs a parameter that is inactive."""
        if not values.keys() >= set(self.names):
            return None
        return "".join(text + (_written(values[name]) if name else "") for text, name in self._pieces)


def _written(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _format_pieces(text: str) -> list[tuple[str, str | None]] | None:
    """Splits `text` as `str.format` would. Returns None where it is not written for that, as JSON is not."""
    try:
        parsed = list(string.Formatter().parse(text))
    except ValueError:
        return None
    plain = all(name is None or (name.isidentifier() and not form and not kind) for _, name, form, kind in parsed)
    return [(literal, name) for literal, name, _, _ in parsed] if plain else None


def _loose_pieces(text: str) -> list[tuple[str, str | None]]:
    """Splits `text` at {name} and {{name}}, and leaves all other braces alone."""
    parts = [*_PLACEHOLDER.split(text), None, None]
    triples = zip(parts[::3], parts[1::3], parts[2::3], strict=True)  # text, the name in {{name}}, the name in {name}
    return [(f"{literal}{{{escaped}}}" if escaped else literal or "", name) for literal, escaped, name in triples]
