"""What a driver's error means to the user."""

from sqlalchemy.exc import DBAPIError

from autotune.store.errors import StoreError
from autotune.store.location import DbLocation
from workloads.errors import BadInput

_KEPT = "finished trials are kept, so run the same command again"


def foreign(location: DbLocation) -> BadInput:
    """Returns the error for a file or a database that another program made."""
    return BadInput(f"{location.shown} is not an autotune database, and was left as it is; name another database")


def sqlite_code(error: DBAPIError) -> str:
    """Returns the name of SQLite's error code, such as "BUSY", or "" for another driver's error."""
    return getattr(error.orig, "sqlite_errorname", "").removeprefix("SQLITE_")


def explain(error: DBAPIError, location: DbLocation, *, opening: bool) -> Exception:
    """Returns the error to raise in place of a driver's, chosen by its SQLite code or SQLSTATE.

    While `opening`, the database has not answered yet, so its address is the likely fault.
    """
    shown, code, state = location.shown, sqlite_code(error), getattr(error.orig, "sqlstate", None)
    detail = " ".join(location.scrub(str(error.orig)).partition("\n")[0].split())
    if code == "NOTADB":
        return foreign(location)
    if code.startswith("CORRUPT"):
        return BadInput(f"{shown} is damaged ({detail}); if it is a copy, copy it again while no study writes to it")
    if code == "READONLY_DBMOVED":
        return StoreError(f"{shown} was moved or deleted while in use; put it back and run the same command again")
    if code.startswith(("READONLY", "PERM")) or state in ("25006", "42501"):
        return BadInput(f"{shown} is read-only or closed to you ({detail}); get access, or name another database")
    if code.startswith("CANTOPEN"):
        return BadInput(f"{shown} cannot be opened; check that the file and its folder are not read-only or closed")
    if code in ("IOERR_LOCK", "IOERR_RDLOCK"):
        return BadInput(f"{shown} is on a file system without locks; use a local disk or PostgreSQL")
    if code == "FULL" or state == "53100":
        return StoreError(f"the disk that holds {shown} is full; {_KEPT} once there is room")
    if code.startswith("IOERR"):
        return StoreError(f"{shown} met a disk error; the disk or your quota may be full; {_KEPT} once that is cured")
    if code.startswith("BUSY") or state == "55P03":
        return StoreError(f"another program keeps {shown} locked; {_KEPT} once it has let go")
    if location.url is not None and opening:
        return BadInput(f"cannot use {shown} ({detail}); check the URL, and that the server runs")
    if location.url is not None and (error.connection_invalidated or state is None):
        return StoreError(f"lost the connection to {shown} ({detail}); {_KEPT} once the server is back")
    return StoreError(f"{shown} gave an error: {detail}")
