"""The code under "Apply it". It runs as copied, from any folder, and gives the winner of its own card."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

from autotune.records import StudyRecord, Winner
from autotune.store.location import DbLocation
from autotune.winners.promotion import Entry, current_entries
from autotune.winners.where import as_python, choices

if TYPE_CHECKING:
    from autotune.store.reader import Reader


@dataclass(frozen=True)
class Catalogue:
    """A database's reigning winners, among which a lookup must pick the one of a card."""

    location: DbLocation
    entries: Sequence[Entry]
    _wheres: dict[str, dict[str, Any]] = field(default_factory=dict)  # by winner

    @classmethod
    def read(cls, reader: "Reader", name: str | None = None) -> Self:
        """Reads the winners of `name`, or of every name."""
        return cls(reader.database.location, current_entries(*reader.studies_and_winners(name)))

    def where(self, winner: Winner) -> dict[str, Any]:
        """Returns what picks a reigning winner among those of its name. That is worked out once for a whole sweep."""
        if winner.id not in self._wheres:
            of_name = [entry for entry in self.entries if entry.winner.name == winner.name]
            self._wheres.update(zip((entry.winner.id for entry in of_name), choices(of_name), strict=True))
        return self._wheres[winner.id]


def snippet(study: StudyRecord, winner: Winner, catalogue: Catalogue | None) -> str:
    """Returns the study's own code around a lookup of `winner`, or around its settings if no lookup gives them."""
    settings, remark = _settings(winner, catalogue)
    code = (study.snippet or "parameters = {best}").replace("{best}", settings)
    if re.search(r"\bautotune\.", study.snippet + settings) and not re.search(r"(?m)^import autotune$", code):
        code = f"import autotune\n\n{code}"
    return f"{code.rstrip()}\n# {remark}" if remark else code


def _settings(winner: Winner, catalogue: Catalogue | None) -> tuple[str, str]:
    """An expression for the winner's parameters, and what a reader should know about it."""
    written_out = repr(dict(winner.parameters))
    if catalogue is None:
        return written_out, ""
    of_name = [entry for entry in catalogue.entries if entry.winner.name == winner.name]
    own = next((entry for entry in of_name if entry.winner.id == winner.id), None)
    if winner.retired:
        return written_out, f"This winner was retired on {winner.retired[:10]}, so autotune.best no longer gives it."
    if own is None:
        return written_out, "A later winner has superseded this one, so autotune.best no longer gives it."

    arguments = [repr(winner.name)]
    if where := catalogue.where(winner):
        arguments.append(as_python(where))
    arguments.append(f"device={winner.device!r}")
    if sum((entry.question, entry.winner.device) == (own.question, winner.device) for entry in of_name) > 1:
        arguments.append(f"devices={own.study.device_count}")
    call, location = f"autotune.best({', '.join(arguments)}", catalogue.location
    if location.has_password:
        return written_out, f"With the database's URL in $AUTOTUNE_DB, {call}) looks these settings up."
    names_the_device = winner.device in where.values()  # as a replay's question does
    remark = "" if names_the_device else "Without device=, each job gets the winner for its own device."
    return f"{call}, db={str(location.path or location.shown)!r})", remark
