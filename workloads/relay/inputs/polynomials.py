"""Polynomials in x and y on a torus, as papers and programs write them."""

import re

from workloads.errors import BadInput

MAX_TERMS = 16

Monomial = tuple[int, int]  # the powers of x and y

_SUPERSCRIPTS = re.compile("[⁻⁰¹²³⁴⁵⁶⁷⁸⁹]+")
_PLAIN = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹⁻−·×⋅", "0123456789--***", "$")
_POWER = r"(?:\^|\*\*)\s*(?:\{\s*(-?\d{1,9})\s*\}|\(\s*(-?\d{1,9})\s*\)|(-?\d{1,9}))"
_FACTOR = re.compile(rf"([xy])(?:\s*{_POWER}|(\d{{1,9}}))?(?!\d)")  # x3 is x³ as it is copied out of a PDF
_TERM = re.compile(rf"1|i|{_FACTOR.pattern}(?:\s*(?:\*\s*)?{_FACTOR.pattern})*")


def parse_polynomial(text: str, torus: tuple[int, int], name: str) -> tuple[Monomial, ...]:
    """Returns the terms of a polynomial such as "x^3 + y + y^2", in their order, with powers reduced to the torus.

    Raises:
        BadInput: The polynomial, which messages call `name`, cannot be read, or two of its terms cancel.
    """
    plain = _SUPERSCRIPTS.sub(r"^\g<0>", text).translate(_PLAIN).replace(r"\cdot", "*").lower()
    terms: dict[Monomial, str] = {}
    for term in map(str.strip, plain.split("+")):
        if not _TERM.fullmatch(term):
            raise BadInput(
                f"{name} = {text!r} has the term {term!r}; write a sum of 1 and products of powers of x and y, "
                'such as "1 + x^3 + x y^-2"'
            )
        powers = {"x": 0, "y": 0}
        for variable, *exponents in _FACTOR.findall(term):
            powers[variable] += int("".join(exponents) or 1)
        monomial = powers["x"] % torus[0], powers["y"] % torus[1]
        if monomial in terms:
            raise BadInput(
                f"{name} = {text!r} has the terms {terms[monomial]} and {term}, which cancel where "
                f"x^{torus[0]} = y^{torus[1]} = 1; check the torus, or remove both"
            )
        terms[monomial] = term
    if len(terms) > MAX_TERMS:
        raise BadInput(f"{name} has {len(terms):,} terms, and the limit is {MAX_TERMS}")
    return tuple(terms)
