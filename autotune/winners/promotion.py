"""Which winner reigns. A winner supersedes the earlier ones of its question, device model and count, and no others."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from autotune.records import StudyRecord, Winner
from autotune.study.sweep_table import values_at
from autotune.winners.hardware import Target
from autotune.winners.question import Asked, Question, asked_by

if TYPE_CHECKING:
    from autotune.store.reader import Reader


@dataclass(frozen=True)
class Entry(Asked):
    """A winner, with its study and the question that it answers."""

    winner: Winner

    @property
    def devices_used(self) -> int:
        """A workload with no parameter `devices` is taken to use all that its study had."""
        used = self.winner.parameters.get("devices")
        return used if type(used) is int else self.study.device_count


def current_entries(studies: Sequence[StudyRecord], winners: Sequence[Winner]) -> list[Entry]:
    """The winners that are neither superseded nor retired, oldest first. `winners` is oldest first too."""
    by_id = asked_by(studies)
    newest = {}
    for winner in winners:
        asked = by_id[winner.study_id]
        entry = Entry(asked.study, asked.question, asked.effort_keys, winner)
        newest[entry.question, winner.device, entry.study.device_count] = entry
    return sorted(
        (entry for entry in newest.values() if not entry.winner.retired), key=lambda entry: entry.winner.created
    )


def with_predecessors(
    entries: Sequence[Entry], studies: Sequence[StudyRecord], winners: Sequence[Winner]
) -> list[Winner]:
    """Those of `winners` that answer the question of one of `entries` on its hardware, superseded ones included."""
    by_id = asked_by(studies)

    def place(winner: Winner) -> tuple[Question, str, int]:
        asked = by_id[winner.study_id]
        return asked.question, winner.device, asked.study.device_count

    places = {place(entry.winner) for entry in entries}
    return [winner for winner in winners if place(winner) in places]


def for_count(entries: Sequence[Entry], count: int) -> Entry:
    """Of one question's entries on one model, the one for a job with `count` devices.

    That is the study with as many. Failing that, it is the winner that uses the most devices without needing more
    than there are, and failing that, the one that needs the fewest.
    """

    def suitability(entry: Entry) -> tuple[bool, bool, int, int]:
        had, used = entry.study.device_count, entry.devices_used
        return had == count, used <= count, -abs(used - count), -abs(had - count)

    return max(reversed(entries), key=suitability)


def reigning(store: "Reader", record: StudyRecord) -> Winner | None:
    """The winner that a lookup of this study's question would serve now, on this study's hardware.

    It may be a sibling's, so it may lie outside this study's ranges, lack a newer parameter, or use more devices
    than this study has.

    Args:
        store: The database that holds `record`.
        record: The study.

    Returns:
        The winner, or None where the question has none on this device model.
    """
    own, entries = asked_and_answered(store, record)
    target = Target(record.device)
    entries = [entry for entry in entries if entry.question == own.question and target.is_model(entry.winner.device)]
    return for_count(entries, record.device_count).winner if entries else None


def asked_and_answered(store: "Reader", record: StudyRecord) -> tuple[Asked, list[Entry]]:
    """Returns the question of a stored study, and the reigning winners of its name, for any question and hardware.

    In a sweep, the winners of the other problems are left out. There may be a thousand, and they ask other questions.
    """
    studies, winners = store.studies_and_winners(record.name)
    places = {each.id: values_at(each.problem, record.swept) for each in (*studies, record)}
    others = {key for key, place in places.items() if place != places[record.id]}
    studies = [record, *(each for each in studies if each.id not in others)]
    winners = [each for each in winners if each.study_id not in others]
    return asked_by(studies)[record.id], current_entries(studies, winners)
