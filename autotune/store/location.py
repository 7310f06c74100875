"""Which database and which stored study a user means, with passwords kept out of sight."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from workloads.errors import BadInput

if TYPE_CHECKING:
    from sqlalchemy import URL

Db = str | os.PathLike[str] | None

MEMORY = ":memory:"
_SQLITE_HEADER = b"SQLite format 3\0"
_LIKE_A_URL = re.compile(r"://|^(postgres|mysql|sqlite)[\w+]*:|^\w+(//\w+)?:[^/]*@|\bpassword\s*=", re.IGNORECASE)
_SECRET_KEY = re.compile(r"pass|pwd|secret|token|odbc_connect|conninfo|dsn", re.IGNORECASE)
# It never quotes the URL: where one cannot be parsed, any part of it may be the password.
_BAD_URL = (
    "the database URL cannot be read; write it as postgresql://USER:PASSWORD@HOST:PORT/DATABASE or sqlite:///PATH, "
    "with %40 for an @ and %3F for a ? in a name or password"
)
_BAD_SQLITE_URL = "a SQLite URL holds a path and nothing else: sqlite:///relative.db or sqlite:////absolute.db"


@dataclass(frozen=True)
class DbLocation:
    """A SQLite file (`path`), a server (`url`), or neither: this process's memory. `shown` has no password in it."""

    shown: str
    path: Path | None = None
    url: "URL | None" = field(default=None, repr=False)

    @property
    def is_memory(self) -> bool:
        """Whether the database ends with this process."""
        return self.path is None and self.url is None

    @property
    def is_winners_file(self) -> bool:
        """Whether it is a JSON file, which serves lookups alone. A SQLite database may have any name."""
        if self.path is None or self.path.suffix.lower() != ".json":
            return False
        try:
            with self.path.open("rb") as file:
                return file.read(len(_SQLITE_HEADER)) != _SQLITE_HEADER
        except OSError:  # opening it as a database explains the fault
            return False

    @property
    def has_password(self) -> bool:
        """Whether `shown` lacks a secret that opening the database needs."""
        return self.url is not None and bool(self.url.password or _secret_keys(self.url))

    def scrub(self, text: str) -> str:
        """Returns `text`, such as a driver's message, without this location's passwords."""
        if self.url is not None:
            query = self.url.normalized_query
            for secret in [self.url.password, *(value for key in _secret_keys(self.url) for value in query[key])]:
                text = text.replace(secret, "***") if secret else text
        return text

    def same_as(self, other: "DbLocation") -> bool:
        """Returns whether both are one database, also where a file is reached by two paths."""
        if self.path and other.path:
            return self.path.exists() and other.path.exists() and self.path.samefile(other.path)
        return self.url is not None and self.shown == other.shown


def locate(db: Db) -> DbLocation:
    """Returns where `db` is, without opening it. None is $AUTOTUNE_DB, or autotune.db. Raises BadInput."""
    text = os.fspath(db) if db is not None else os.environ.get("AUTOTUNE_DB") or "autotune.db"
    if not _LIKE_A_URL.search(text):
        return _file(text)
    url = _parse(text.strip())
    if url is None:
        raise BadInput(_BAD_URL)
    if url.get_backend_name() == "sqlite":
        if url.host or url.username or url.query:
            raise BadInput(_BAD_SQLITE_URL)
        return _file(url.database or MEMORY)
    public = url.create(url.drivername, url.username, None, url.host, url.port, url.database, url.query)
    shown = public.difference_update_query(_secret_keys(url)).render_as_string()
    if url.drivername in ("postgres", "postgresql"):
        url = url.set(drivername="postgresql+psycopg")
    return DbLocation(shown, url=url)


def names_meant(study: str | os.PathLike[str]) -> list[str]:
    """Returns the names to try for `study`, in order: itself, and the stem if it is a study file's path."""
    text = os.fspath(study)
    path = Path(text)
    return [text, path.stem] if path.suffix.lower() == ".toml" or os.path.isfile(path) else [text]


def _file(text: str) -> DbLocation:
    if text == MEMORY:
        return DbLocation(MEMORY)
    if not text.strip():
        raise BadInput("the database's path is empty; give a path, a URL or :memory:")
    return DbLocation(text, path=Path(os.path.expanduser(text)).absolute())


def _parse(text: str) -> "URL | None":
    from sqlalchemy import make_url
    from sqlalchemy.exc import ArgumentError

    # With a stray @, the end of a password would be taken for the host, and then be shown and looked up.
    before, at, _ = text.rpartition("@")
    if at and not text.startswith("sqlite") and ("@" in before or "?" in before):
        return None
    try:
        url = make_url(text)
    except (ArgumentError, ValueError):
        return None
    return url.set(drivername=url.drivername.lower())


def _secret_keys(url: "URL") -> list[str]:
    return [key for key in url.query if _SECRET_KEY.search(key)]
