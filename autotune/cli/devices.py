"""`autotune devices`: the hardware that a run would use."""

from dataclasses import asdict

from autotune.cli.options import Device, Json, Launcher
from autotune.cli.printing import print_json, print_table, settings


def devices(device: Device = "auto", launcher: Launcher = "local", as_json: Json = False) -> None:
    """List the devices that a run would use."""
    from autotune.study.allocation import checked_launcher, environment

    hardware = checked_launcher(launcher, device).hardware()
    if as_json:
        print_json(environment(hardware))
        return
    print_table([asdict(each) for each in hardware.devices])
    print(f"Host: {hardware.host_cpu}, {hardware.cores} cores, {hardware.memory_bytes / 1e9:.1f} GB")
    print(f"Versions: {settings(hardware.versions)}")
