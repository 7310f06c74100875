import dataclasses
import socket
import sys

import pytest

from runners.control.channel import Channel, Ticket, connect, listen
from runners.control.messages import Hello
from runners.control.processes import LaunchPlan, ProcessExit, WorkerProcesses


def test_every_team_has_a_fresh_secret_and_listens_on_this_machine_alone():
    (first, one), (second, other) = listen(), listen()
    with first, second:
        assert first.family == socket.AF_UNIX and one.secret != other.secret


def test_only_those_with_the_secret_are_heard(tmp_path, monkeypatch):
    script = f"import os; open({str(tmp_path / 'ticket')!r}, 'w').write(os.environ['OMPI_AUTOTUNE_TICKET'])"
    processes = WorkerProcesses(LaunchPlan([[sys.executable, "-S", "-c", script]], 1))
    processes.start()
    assert processes.events.get(timeout=60) == (None, ProcessExit(0))
    monkeypatch.setenv("OMPI_AUTOTUNE_TICKET", (tmp_path / "ticket").read_text())
    ticket = Ticket.take_from_environment()
    with socket.socket(socket.AF_UNIX) as silent, socket.socket(socket.AF_UNIX) as hasty:
        silent.connect(ticket.addresses[0])  # must not hold up those who come after it
        hasty.connect(ticket.addresses[0])
        Channel(hasty).send(Hello("without a handshake", False, "", ()))
        with pytest.raises(ConnectionError, match="secret"):
            connect(dataclasses.replace(ticket, secret="of another team"))
        member = connect(ticket)
        member.send(hello := Hello("member", False, "", ()))
        assert processes.events.get(timeout=60)[1] == hello
        member.socket.close()
    processes.stop()
