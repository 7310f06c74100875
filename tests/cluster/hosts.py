"""Two hosts on one machine. Each has its own name, network and /dev/shm; a cable joins them, and no more."""

import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager, suppress

import psutil
import pytest

from tests.runners.processes import is_alive, wait_until

ADDRESSES = {"alpha": "192.0.2.1", "beta": "192.0.2.2"}
_SPACES = ["--net", "--uts", "--mount"]


class Host:
    def __init__(self, holder, folder):
        self.holder = holder  # the process that keeps its namespaces alive
        self.enter = ["nsenter", f"--target={holder}", *_SPACES, f"--wdns={folder}"]

    def start(self, *words, **options):
        return subprocess.Popen([*self.enter, *map(str, words)], text=True, **options)

    def run(self, *words, **options):
        done = subprocess.run([*self.enter, *map(str, words)], capture_output=True, text=True, timeout=240, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def processes(self):
        network = _network(self.holder)
        assert network not in (None, _network(os.getpid()))
        here = (each for each in psutil.process_iter() if each.pid != self.holder and _network(each.pid) == network)
        return list(filter(is_alive, here))

    def switch_off(self):
        """Returns whether nothing was running."""
        running = self.processes()
        for process in running:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        return not running


def _network(pid):
    with suppress(OSError):
        return os.readlink(f"/proc/{pid}/ns/net")


@contextmanager
def _host(name, folder):
    setup = f"hostname {name}; mount --bind hosts /etc/hosts; mount -t tmpfs none /dev/shm; ip link set lo up; echo up"
    command = ["unshare", *_SPACES, "sh", "-ec", f"{setup}; exec cat"]
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        if holder.stdout.readline() != "up\n":
            pytest.skip("this user cannot make namespaces")
        host = Host(holder.pid, folder)
        try:
            yield host
        finally:
            wait_until(host.switch_off)


@contextmanager
def two_hosts(folder):
    if not all(map(shutil.which, ("ip", "nsenter", "unshare"))):
        pytest.skip("two hosts need ip, nsenter and unshare")
    lines = ["127.0.0.1 localhost", *(f"{address} {name}" for name, address in ADDRESSES.items())]
    (folder / "hosts").write_text("\n".join(lines) + "\n")
    with ExitStack() as stack:
        near, far = hosts = [stack.enter_context(_host(name, folder)) for name in ADDRESSES]
        near.run("ip", "link", "add", "eth0", "type", "veth", "peer", "name", "eth0", "netns", far.holder)
        for host, address in zip(hosts, ADDRESSES.values(), strict=True):
            host.run("sh", "-ec", f"ip address add {address}/24 dev eth0; ip link set eth0 up")
        yield hosts
