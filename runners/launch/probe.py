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
from runners.programs.run import describe_exit, run_program

BOOT = (sys.executable, "-P", str(Path(__file__).with_name("boot.py")))
SURVEY_SECONDS = 300
MARK = "autotune-sighting:"

log = logging.getLogger("runners")


@dataclass(frozen=True)
class Sighting:
    """What one rank sees. It is printed in one short write, so that the ranks' lines do not mix."""

    host: str
    node: str  # Slurm's name for the host
    network: str  # equal for processes that share a loopback interface
    interfaces: list[str]
    gpus: dict[str, tuple[str, int, str]]  # by UUID: model, memory in bytes, driver
    cpu: str
    affinity: int  # a bit per core
    binding: list[str]
    cores: int
    memory_bytes: int


def print_sighting(device: str) -> None:
    try:
        seen = devices.local_devices(device)
    except LaunchError as error:
        sys.exit(str(error))
    gpus = zip(devices.visible_gpus(), seen, strict=True) if seen[0].kind == "gpu" else ()
    sighting = Sighting(
        host=socket.gethostname(),
        node=os.environ.get("SLURMD_NODENAME", ""),
        network=_network(),
        interfaces=[str(interface) for interface in _interfaces()[:16]],
        gpus={gpu.uuid: (found.model, found.memory_bytes, found.driver) for gpu, found in gpus},
        cpu=devices.cpu_model(),
        affinity=sum(1 << core for core in os.sched_getaffinity(0)),
        binding=list(devices.binding()),
        cores=devices.core_count(),
        memory_bytes=devices.memory_bytes(),
    )
    os.write(1, f"{MARK}{json.dumps(asdict(sighting))}\n".encode())


def sight(command: Sequence[str], device: str) -> list[Sighting]:
    """One sighting for each rank that `command` starts, the controller's host first and the others by name."""
    try:
        ran = run_program([*command, *BOOT, "probe", device], timeout=SURVEY_SECONDS, echo=False)
    except OSError as error:
        raise LaunchError(
            f"the launcher {command[0]!r} cannot be run ({error.strerror}); "
            'use "local", "mpi", or a whole command such as "mpiexec -n 16 -hosts a,b"'
        ) from error
    found = [Sighting(**json.loads(line)) for line in re.findall(rf"{MARK}(\{{.*\}})", ran.stdout)]
    if ran.status or not found:
        ending = describe_exit(ran.status) if ran.status else "started no rank"
        problem = f"gave no answer in {SURVEY_SECONDS} s" if ran.timed_out else ending
        raise LaunchError(f"`{shlex.join(command)}` {problem}\n{ran.stderr[-2000:]}".strip())
    return sorted(found, key=lambda seen: (seen.host != socket.gethostname(), seen.host, seen.binding))


def hardware_of(sightings: Sequence[Sighting], device_per_rank: bool) -> Hardware:
    """With `device_per_rank`, a host has no more devices than ranks were started on it."""
    by_host: dict[str, list[Sighting]] = {}
    for sighting in sightings:
        by_host.setdefault(sighting.host, []).append(sighting)
    found = [device for ranks in by_host.values() for device in _devices(ranks, device_per_rank)]
    usable = devices.of_one_model(sorted(found, key=lambda device: device.kind != "gpu"))
    first = by_host[usable[0].host]
    return Hardware(usable, first[0].cpu, _cores(first), first[0].memory_bytes, devices.library_versions())


def controller_addresses(sightings: Sequence[Sighting]) -> list[str]:
    """Where ranks on other nodes can try this process; none if all ranks share its loopback interface."""
    theirs = {
        ipaddress.ip_interface(interface).ip
        for sighting in sightings
        if sighting.network != _network()
        for interface in sighting.interfaces
    }
    if all(sighting.network == _network() for sighting in sightings):
        return []
    # An address that they have too, such as a container bridge's, would lead them to themselves.
    own = [interface for interface in _interfaces() if interface.ip not in theirs]
    near = [str(interface.ip) for interface in own if any(address in interface.network for address in theirs)]
    return list(dict.fromkeys([*near, socket.gethostname(), *(str(interface.ip) for interface in own)]))


def _devices(ranks: Sequence[Sighting], device_per_rank: bool) -> list[Device]:
    host = ranks[0]
    if gpus := list({uuid: gpu for rank in ranks for uuid, gpu in rank.gpus.items()}.values()):
        used = gpus[: len(ranks)] if device_per_rank else gpus
        return [Device("gpu", model, memory, i, host.host, driver) for i, (model, memory, driver) in enumerate(used)]
    cores = _cores(ranks)
    count = len(ranks) if device_per_rank else cores
    if count > cores:
        log.warning(
            "%d ranks share %d cores on %s, so their timings say little about scaling.", count, cores, host.host
        )
    return [Device("cpu", host.cpu, host.memory_bytes // max(count, cores), i, host.host) for i in range(count)]


def _cores(ranks: Sequence[Sighting]) -> int:
    """Of a host whose ranks may each be bound to a part of it."""
    return sum({rank.affinity: rank.cores for rank in ranks}.values())


def _network() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip() + os.readlink("/proc/self/ns/net")


def _interfaces() -> list[ipaddress.IPv4Interface]:
    addresses = (address for card in psutil.net_if_addrs().values() for address in card)
    found = (ipaddress.IPv4Interface(f"{a.address}/{a.netmask or 32}") for a in addresses if a.family == socket.AF_INET)
    return [interface for interface in found if not interface.is_loopback]
