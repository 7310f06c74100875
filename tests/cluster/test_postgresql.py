"""Whole studies on a real PostgreSQL server."""

import re
from urllib.parse import quote

from tests.autotune.studying import calls, start, write_study
from tests.postgres import PASSWORD, running_server
from tests.runners.processes import wait_until


def test_a_lost_connection_is_a_clear_error_then_a_clean_resume_and_no_password_gets_out(cli, tmp_path):
    study = write_study(tmp_path, "Bowl", problem={"sleep": 0.05}, search={"sampler": "grid"})
    with running_server() as server:
        url = server.url("postgres")
        with start(tmp_path, "run", study, "--db", url) as controller:
            wait_until(lambda: len(calls(tmp_path)) > 5)
            server.stop()
            error = controller.communicate(timeout=60)[1]
        server.start()
        assert controller.returncode == 1 and "connection" in error and "Traceback" not in error, error
        kept = [trial for trial in cli("trials", study, "--db", url, "--json") if trial["state"] == "complete"]
        printed = cli("run", study, "--db", url)
        complete = [trial for trial in cli("trials", study, "--db", url, "--json") if trial["state"] == "complete"]
        tables = server.execute("SELECT tablename FROM pg_tables WHERE schemaname = 'public'")
        stored = [server.execute(f"SELECT * FROM {name}") for (name,) in tables]
    assert len(kept) >= 3 and complete[: len(kept)] == kept and re.search(r"\n  x +6 +0\n  y +2 +0\n", printed.out)
    assert len({str(trial["parameters"]) for trial in complete}) == len(complete) == 40
    everything = f"{error}{printed}{stored}{(tmp_path / 'toy.report.html').read_text()}"
    assert PASSWORD not in everything and quote(PASSWORD, safe="") not in everything
