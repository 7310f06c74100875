"""Reading what a command has printed."""

import json
import re
from typing import Any

from runners.programs.run import ProgramResult
from workloads.errors import ProgramFailed

_SHOWN_CHARACTERS = 2000


def end_of_output(finished: ProgramResult) -> str:
    """Returns the ends of what a program printed on both streams, to store with a failed trial."""
    return "\n".join(text[-_SHOWN_CHARACTERS:].strip() for text in (finished.stdout, finished.stderr)).strip()


def printed_metrics(finished: ProgramResult) -> dict[str, Any]:
    """Returns the JSON object on the last line, or none. Raises ProgramFailed for a broken one.

    Entries that are no numbers stay in, and count as NaN, so that our figure of that name never stands in for them.
    """
    stdout, output = finished.stdout, end_of_output(finished)
    line = stdout.strip().rpartition("\n")[2].strip().removeprefix("\ufeff")
    if not line.startswith("{"):
        if line.endswith("}") and '"' in stdout:
            raise ProgramFailed("its output ends in part of a JSON object; print the object alone on one line", output)
        return {}
    try:
        return json.loads(line)
    except (ValueError, RecursionError) as error:
        raise ProgramFailed(
            f"the last line of its output is not a JSON object ({error}): {line[:200]}", output
        ) from None


def has_json_line(finished: ProgramResult) -> bool:
    """Returns whether some line near the end of the standard output looks like a JSON object."""
    return re.search(r'^\s*\{".*\}\s*$', finished.stdout[-_SHOWN_CHARACTERS:], re.MULTILINE) is not None
