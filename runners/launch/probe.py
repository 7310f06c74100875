"""Finding out what an MPI launcher gives its ranks, by starting them once and having each print what it sees."""

import ipaddress
import json
import logging
import os
import re
import shlex
import socket
import sys
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from runners.errors import LaunchError
from runners.hardware import Device, Hardware, devices
from runners.hardware.gpu_discovery import visible_gpus
from runners.programs.run import describe_exit, run_program

BOOT = (sys.executable, "-P", str(Path(__file__).with_name("boot.py")))
PROBE_SECONDS = 300
MARK = "autotune-probe:"

log = logging.getLogger("runners")


@dataclass(frozen=True)
class ProbeReport:
    """What one rank sees. It is printed in one short write, so that the ranks' lines do not mix."""

    host: str
    node: str  # Slurm's name for the host
    network: str  # equal for processes that share a loopback interface
    interfaces: list[str]
    gpus: dict[str, tuple[str, int, str]]  # by `Gpu.key`: model, memory in bytes, driver
    cpu: str
    affinity: int  # a bit per core
    binding: list[str]
    cores: int
    memory_bytes: int


def print_report(device: str) -> None:
    """Prints this rank's ProbeReport as one line of JSON, or exits with the reason that it has no `device`."""
    try:
        seen = devices.local_devices(device)
    except LaunchError as error:
        sys.exit(str(error))
    gpus = zip(visible_gpus(), seen, strict=True) if seen[0].kind == "gpu" else ()
    report = ProbeReport(
        host=socket.gethostname(),
        node=os.environ.get("SLURMD_NODENAME", ""),
        network=_network(),
        interfaces=[str(interface) for interface in _interfaces()[:16]],
        gpus={gpu.key: (found.model, found.memory_bytes, found.driver) for gpu, found in gpus},
        cpu=devices.cpu_model(),
        affinity=sum(1 << core for core in os.sched_getaffinity(0)),
        binding=list(devices.binding()),
        cores=devices.core_count(),
        memory_bytes=devices.memory_bytes(),
    )
    os.write(1, f"{MARK}{json.dumps(asdict(report))}\n".encode())


def run_probe(command: Sequence[str], device: str) -> list[ProbeReport]:
    """Runs a launcher once, and collects what its ranks see.

    Args:
        command: The launcher and its options, without a program.
        device: "auto", "cpu" or "gpu".

    Returns:
        A report for each rank: those on the controller's host first, and the other hosts by name.

    Raises:
        LaunchError: The command cannot be run, fails, starts no rank or takes longer than PROBE_SECONDS.
    """
    try:
        ran = run_program([*command, *BOOT, "probe", device], timeout=PROBE_SECONDS, echo=False)
    except OSError as error:
        raise LaunchError(
            f"the launcher {command[0]!r} cannot be run ({error.strerror}); "
            'use "local", "mpi", or a whole command such as "mpiexec -n 16 -hosts a,b"'
        ) from error
    found = [ProbeReport(**json.loads(line)) for line in re.findall(rf"{MARK}(\{{.*\}})", ran.stdout)]
    if ran.status or not found:
        ending = describe_exit(ran.status) if ran.status else "started no rank"
        problem = f"gave no answer in {PROBE_SECONDS} s" if ran.timed_out else ending
        raise LaunchError(f"`{shlex.join(command)}` {problem}\n{ran.stderr[-2000:]}".strip())
    return sorted(found, key=lambda seen: (seen.host != socket.gethostname(), seen.host, seen.binding))


def hardware_of(reports: Sequence[ProbeReport], device_per_rank: bool) -> Hardware:
    """Returns the hardware that the reports show. With `device_per_rank`, a host has no more devices than ranks."""
    by_host: dict[str, list[ProbeReport]] = {}
    for report in reports:
        by_host.setdefault(report.host, []).append(report)
    found = [device for ranks in by_host.values() for device in _devices(ranks, device_per_rank)]
    usable = devices.of_one_model(sorted(found, key=lambda device: device.kind != "gpu"))
    first = by_host[usable[0].host]
    return Hardware(usable, first[0].cpu, _cores(first), first[0].memory_bytes, devices.library_versions())


def controller_addresses(reports: Sequence[ProbeReport]) -> list[str]:
    """Returns the addresses at which other nodes can try this process. None are needed if all ranks are local."""
    remote = [report for report in reports if report.network != _network()]
    if not remote:
        return []
    theirs = {ipaddress.ip_interface(interface).ip for report in remote for interface in report.interfaces}
    # An address that they have too, such as a container bridge's, would lead them to themselves.
    own = [interface for interface in _interfaces() if interface.ip not in theirs]
    near = [str(interface.ip) for interface in own if any(address in interface.network for address in theirs)]
    return list(dict.fromkeys([*near, socket.gethostname(), *(str(interface.ip) for interface in own)]))


def _devices(ranks: Sequence[ProbeReport], device_per_rank: bool) -> list[Device]:
    host = ranks[0]
    gpus = list({key: gpu for rank in ranks for key, gpu in rank.gpus.items()}.values())
    if gpus:
        used = gpus[: len(ranks)] if device_per_rank else gpus
        return [Device("gpu", model, memory, i, host.host, driver) for i, (model, memory, driver) in enumerate(used)]
    cores = _cores(ranks)
    count = len(ranks) if device_per_rank else cores
    if count > cores:
        log.warning(
            "%d ranks share %d cores on %s, so their timings say little about scaling.", count, cores, host.host
        )
    return [Device("cpu", host.cpu, host.memory_bytes // max(count, cores), i, host.host) for i in range(count)]


def _cores(ranks: Sequence[ProbeReport]) -> int:
    """Counts the cores of a host whose ranks may each be bound to a part of it."""
    return sum({rank.affinity: rank.cores for rank in ranks}.values())


def _network() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip() + os.readlink("/proc/self/ns/net")


def _interfaces() -> list[ipaddress.IPv4Interface]:
    addresses = (address for card in psutil.net_if_addrs().values() for address in card)
    found = (ipaddress.IPv4Interface(f"{a.address}/{a.netmask or 32}") for a in addresses if a.family == socket.AF_INET)
    return [interface for interface in found if not interface.is_loopback]
