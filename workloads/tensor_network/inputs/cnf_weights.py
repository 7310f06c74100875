"""The weights of literals in a CNF file, in the forms that model counters use.

- The Model Counting Competition since 2021 has `c p weight LITERAL WEIGHT 0`. A literal without a weight has 1 less
  that of its negation, or else 1.
- The competition of 2020 has `w LITERAL WEIGHT 0` under the header `p wcnf`. A literal without a weight has 1.
- Cachet has `w VARIABLE PROBABILITY`, where the probability -1 gives both literals the weight 1.
- miniC2D has one line of `c weights`, followed by those of 1, -1, 2, -2, and so on.
"""

import re
from fractions import Fraction

import numpy as np

from workloads.errors import BadInput

Weight = Fraction  # exact, since a file may hold weights beyond a float's range

_COMPETITION = re.compile(r"c\s*p\s+weight\b(.*)", re.IGNORECASE)
_W_LINE = re.compile(r"w\s(.*)", re.IGNORECASE)
_MINIC2D = re.compile(r"c\s+weights((?:\s+[-+.\d]\S*)+)", re.IGNORECASE)
_NUMBER = re.compile(
    r"[-+]?(\d{1,4000}/0*[1-9]\d{0,4000}|(\d{1,4000}(\.\d{0,4000})?|\.\d{1,4000})([eE][-+]?0*\d{1,4})?)"
)
_FACTOR_BITS = 400  # two weights that lie further apart are written as a product of vectors


class WeightLines:
    """Collects a file's lines of weights. What they leave out can be settled only once all are read."""

    def __init__(self) -> None:
        self._given: dict[int, tuple[Weight, str]] = {}  # by literal, with the place in the file
        self._forms: set[str] = set()

    def read(self, line: str, where: str, *, may_be_cut: bool) -> bool:
        """Takes `line` if it gives weights, and says whether it did. Raises BadInput if it is malformed.

        A line `may_be_cut` if no line end follows it. Only there is the competition's closing 0 needed.
        """
        if listed := _MINIC2D.fullmatch(line):
            self._forms.add("list")
            for position, word in enumerate(listed[1].split()):
                variable = position // 2 + 1
                self._add(-variable if position % 2 else variable, word, where)
            return True
        found = _COMPETITION.fullmatch(line) or _W_LINE.fullmatch(line)
        if found is None:
            return False
        words = found[1].split()
        if len(words) < 2 or words[2:] not in ([], ["0"]) or not re.fullmatch(r"[-+]?[1-9]\d{0,9}", words[0]):
            raise BadInput(f"{where}: expected a literal, one real weight and 0, not {line[:60]!r}")
        if found.re is _COMPETITION:
            if len(words) == 2 and may_be_cut:
                raise BadInput(f"{where}: the weight is not followed by 0; is the file cut short?")
            self._forms.add("competition")
        else:
            self._forms.add("cachet" if len(words) == 2 and int(words[0]) > 0 else "literal")
        self._add(int(words[0]), words[1], where)
        return True

    def _add(self, literal: int, word: str, where: str) -> None:
        if not _NUMBER.fullmatch(word):
            examples = "0.25, 1/4 or 2.5e-1, with an exponent of up to 9999"
            raise BadInput(f"{where}: {word[:40]!r} is no weight; write a real number such as {examples}")
        weight = Fraction(word)
        earlier, earlier_place = self._given.setdefault(literal, (weight, where))
        if earlier != weight:
            raise BadInput(f"{where}: literal {literal} has another weight at {earlier_place}; keep one")

    def weights(self, variables: int, has_weighted_header: bool) -> dict[int, tuple[Weight, Weight]]:
        """Returns the weights of false and true, for each variable that has any.

        Raises BadInput where a weight is missing, and model counters would not agree on its value.
        """
        is_cachet = self._forms == {"cachet"} and not has_weighted_header
        pairs = {}
        for literal, (weight, where) in self._given.items():
            if abs(literal) > variables:
                raise BadInput(f"{where}: a weight for {literal}, which is no literal of the {variables} variables")
            if -literal in self._given:
                opposite = self._given[-literal][0]
            elif has_weighted_header and "competition" not in self._forms:
                opposite = Weight(1)
            elif is_cachet and weight == -1:
                weight = opposite = Weight(1)
            elif (is_cachet or self._forms == {"competition"}) and 0 <= weight <= 1:
                opposite = 1 - weight
            else:
                raise BadInput(f"{where}: literal {literal} has a weight and {-literal} has none; give it one too")
            pairs[abs(literal)] = (opposite, weight) if literal > 0 else (weight, opposite)
        if len(pairs) < variables and (is_cachet or "list" in self._forms):
            missing = next(variable for variable in range(1, variables + 1) if variable not in pairs)
            cure = f"add 'w {missing} 0.5' for halves, as Cachet assumes, or 'w {missing} -1' for ones"
            where = next(iter(self._given.values()))[1]
            raise BadInput(f"{where}: variable {missing} has no weights; {cure if is_cachet else 'list two for each'}")
        return pairs


def weight_vectors(false: Weight, true: Weight) -> tuple[list[np.ndarray], int]:
    """Returns vectors of floats whose product, times 2 to the returned exponent, is (`false`, `true`)."""
    pair = (false, true)
    exponents = [weight.numerator.bit_length() - weight.denominator.bit_length() for weight in pair]
    mantissas = [float(weight / Weight(2) ** exponent) for weight, exponent in zip(pair, exponents, strict=True)]
    if not (false and true):  # a zero takes the other weight's exponent
        exponents = [exponents[0] if false else exponents[1]] * 2
    whole_factors, rest = np.divmod(max(exponents) - np.array(exponents), _FACTOR_BITS)
    factor = np.ldexp(1.0, -_FACTOR_BITS * np.sign(whole_factors))
    return [np.ldexp(mantissas, -rest), *[factor] * whole_factors.max()], max(exponents)
