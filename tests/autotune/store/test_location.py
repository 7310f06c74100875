import pytest

from autotune.store.location import locate
from autotune.store.writer import Store
from tests.autotune.store.examples import contents, fill
from workloads.errors import BadInput


@pytest.mark.parametrize(
    "name", ["my results.db", "résultats 量子.db", "what?mode=ro", "100%20.db", "#1@a:b.db", "\udcff"]
)
def test_a_path_is_taken_as_it_is_written(tmp_path, monkeypatch, name):
    (tmp_path / name).mkdir()
    monkeypatch.chdir(tmp_path / name)
    owner = fill(name)
    assert [path.name for path in (tmp_path / name).iterdir()] == [name]
    assert list(contents(tmp_path / name / name)) == [owner.id]


def test_the_default_is_the_variable_and_then_a_file_here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.setenv("AUTOTUNE_DB", "~/r.db")
    assert locate(None).path == tmp_path / "home" / "r.db"
    assert locate("sqlite:///r.db").path == locate(f"sqlite:///{tmp_path}/r.db").path == tmp_path / "r.db"
    monkeypatch.setenv("AUTOTUNE_DB", "")
    assert locate(None).path == tmp_path / "autotune.db"


@pytest.mark.parametrize("scheme", ["postgresql", "postgres", "postgresql+psycopg", "PostgreSQL"])
def test_every_usual_spelling_of_a_postgresql_url_works(postgres, scheme):
    db = postgres.new_database()
    owner = fill(db.replace("postgresql", scheme, 1))
    assert list(contents(db)) == [owner.id]


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@host/db",
        "postgresql://me:hunter2@host/db?application_name=hunter",
        "postgresql://me@host/db?password=hunter2&sslpassword=hunter2",
        "postgresql://me:ab/hunter2@host/db",
        "postgresql://me:ab#hunter2:@host/db",
    ],
)
def test_a_password_is_never_shown(url):
    location = locate(url)
    assert location.shown.startswith("postgresql://me@host/db")
    assert "hunter2" not in repr(location) + location.scrub(f"cannot reach {url}")


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:ab@hunter2@host/db",
        "postgresql://me:hunter2/db",
        "postgresql:/me:hunter2@host/db",
        "postgresql//me:hunter2@host/db",
        "me:hunter2@host/db",
        "postgresql://me@host/db?password=ab@hunter2",
        "host=server user=me password=hunter2",
    ],
)
def test_a_mistyped_url_is_refused_without_being_quoted(url):
    with pytest.raises(BadInput, match="write it as postgresql://") as refused:
        locate(url)
    assert "hunter2" not in str(refused.value)


def test_an_unknown_kind_of_database_is_refused():
    with pytest.raises(BadInput, match=r"^nosuch://me@/db is no URL that SQLAlchemy knows"):
        Store("nosuch://me:hunter2@/db")
