"""Two hosts on one machine. Each has its own name, network, processes and /dev/shm; a cable joins them, and no more."""

import os
import shutil
import subprocess
from contextlib import ExitStack, contextmanager

import psutil
import pytest

from tests.runners.processes import wait_until

ADDRESSES = {"alpha": "192.0.2.1", "beta": "192.0.2.2"}
_SPACES = ["--net", "--uts", "--mount", "--pid"]


class Host:
    def __init__(self, first_process, folder):
        self.first_process, self.folder = first_process, folder
        self.enter = ["nsenter", f"--target={first_process.pid}", *_SPACES, f"--wdns={folder}"]

    def start(self, *words, **options):
        return subprocess.Popen([*self.enter, *map(str, words)], text=True, **options)

    def run(self, *words, **options):
        done = subprocess.run([*self.enter, *map(str, words)], capture_output=True, text=True, timeout=240, **options)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def processes(self):
        """All but the first."""
        space = os.readlink(f"/proc/{self.first_process.pid}/ns/pid")
        found = (each for each in psutil.process_iter(["status"]) if each.info["status"] != psutil.STATUS_ZOMBIE)
        return [each for each in found if each != self.first_process and _pid_space(each) == space]


def _pid_space(process):
    try:
        return os.readlink(f"/proc/{process.pid}/ns/pid")
    except OSError:
        return None


@contextmanager
def _host(name, folder):
    """When its first process ends, the kernel ends all the others."""
    setup = f"hostname {name}; mount --bind hosts /etc/hosts; mount -t tmpfs none /dev/shm; ip link set lo up; echo up"
    command = ["unshare", *_SPACES, "--mount-proc", "--kill-child", "sh", "-ec", f"{setup}; exec cat"]
    with subprocess.Popen(command, cwd=folder, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        if holder.stdout.readline() != "up\n":
            pytest.skip("this user cannot make namespaces")
        yield Host(wait_until(psutil.Process(holder.pid).children)[0], folder)


@contextmanager
def two_hosts(folder):
    if not all(map(shutil.which, ("ip", "nsenter", "unshare"))):
        pytest.skip("two hosts need ip, nsenter and unshare")
    lines = ["127.0.0.1 localhost", *(f"{address} {name}" for name, address in ADDRESSES.items())]
    (folder / "hosts").write_text("\n".join(lines) + "\n")
    with ExitStack() as stack:
        hosts = [stack.enter_context(_host(name, folder)) for name in ADDRESSES]
        near, far = (str(host.first_process.pid) for host in hosts)
        cable = ["ip", "link", "add", "eth0", "type", "veth", "peer", "name", "eth0", "netns", far]
        subprocess.run(["nsenter", "--target", near, "--net", *cable], check=True)
        for host, address in zip(hosts, ADDRESSES.values(), strict=True):
            host.run("sh", "-ec", f"ip address add {address}/24 dev eth0; ip link set eth0 up")
        yield hosts
