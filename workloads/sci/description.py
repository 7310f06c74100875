"""The adapter's account of what can be tuned, and of what comes back."""

from dataclasses import asdict, replace
from pathlib import Path

from runners.hardware import Hardware
from search_spaces.parameters import Choice, PowerOfTwo
from workloads.contract import Chart, Description, Guard, Knob, Metric
from workloads.sci.engines.memory import GPU_LIBRARY_BYTES, Batches, Costs
from workloads.sci.hamiltonian.integrals import Filling
from workloads.sci.inputs.geometry import names_file
from workloads.sci.problem import ProblemTable
from workloads.sci.settings import FOR_LATER_ROUNDS, TILES, Settings
from workloads.support.metrics import common_metrics
from workloads.support.settings import devices_knob, idle
from workloads.support.sizes import power_of_two_within

STAGES = ("generate_seconds", "infer_seconds", "energy_seconds", "train_seconds")
BATCHES = {"generate_batch": "generate_seconds", "infer_batch": "infer_seconds", "energy_batch": "energy_seconds"}
_DEFAULTS = Settings()
_SPAN = 16  # "auto" reaches this factor to either side of a default batch size
_GUARD_MARGIN = 1e-4  # Hartree

_CHARTS = (
    Chart("bars", "Time per stage, by round", "round", STAGES, source="rounds", unit="seconds"),
    Chart("lines", "Energy by round", "round", ("energy",), source="rounds", unit="Hartree"),
    *(
        Chart("curve", f"Stage {number} against its batch size", batch, (stage,), unit="seconds", log_x=True)
        for number, (batch, stage) in enumerate(BATCHES.items(), 1)
    ),
    Chart("speedup", "Speed-up against devices", "devices", ("determinants_per_second",)),
    Chart(
        "table",
        "De-duplication by round",
        "round",
        ("determinants", "unique", "redundancy", "imbalance"),
        source="rounds",
    ),
    Chart(
        "lines",
        "Extrapolation to full CI",
        "second_order",
        ("energy", "fitted_line"),
        source="extrapolation",
        unit="Hartree",
    ),
    Chart(
        "table",
        "The states that were found",
        "sector",
        ("energy", "spin_squared", "extrapolated_energy", "extrapolation_uncertainty"),
        source="state",
    ),
)


def describe(table: ProblemTable, filling: Filling, hardware: Hardware, folder: Path) -> Description:
    """The description of `table`, whose paths are relative to `folder`."""
    return Description(
        knobs=_knobs(table, filling, hardware),
        metrics=_metrics(table),
        objective="determinants_per_second" if table.scaling == "weak" else "seconds",
        charts=_CHARTS,
        snippet=_snippet(table, folder),
        guard=_guard(table),
    )


def _guard(table: ProblemTable) -> Guard:
    if table.states > 1:
        meaning = "a mean energy of its states within 0.1 mHa of the default's"
        return Guard("mean_energy", meaning, _GUARD_MARGIN)
    meaning = "an energy within 0.1 mHa of the default's"
    if table.target_energy is not None:
        meaning += ", or at target_energy"
    alternatives = ("second_order", "extrapolation_uncertainty")
    return Guard("energy", meaning, _GUARD_MARGIN, enough=table.target_energy, alternatives=alternatives)


def _knobs(table: ProblemTable, filling: Filling, hardware: Hardware) -> dict[str, Knob]:
    """The declared parameters, fitted to the problem and the hardware, with `devices`."""
    knobs = Settings.knobs(hardware)
    device, costs, count = hardware.device, Costs(filling, _DEFAULTS), len(hardware.devices)
    on_gpu, cap_bytes = device.kind == "gpu", min(table.cap_bytes or device.memory_bytes, device.memory_bytes)
    sources = min(table.max_determinants, filling.determinants)
    selected = min(table.determinants(count), filling.determinants)
    held_bytes = GPU_LIBRARY_BYTES * on_gpu + costs.network + selected * costs.selected
    # The tables' size is not known yet, so they may take half of the rest. A trial may hold less than the largest one,
    # so some room is always assumed.
    resident_bytes = min((cap_bytes + held_bytes) // 2, cap_bytes - cap_bytes // 16)
    defaults = asdict(Batches.fitting(costs, device.kind, cap_bytes, resident_bytes))

    def batch(name: str, rows: int, row_bytes: int) -> Knob:
        """Beyond one batch for all `rows`, or the device's memory, there is nothing to find."""
        top = min(power_of_two_within(2 * rows - 1), power_of_two_within(cap_bytes // 2 // max(1, row_bytes)))
        default = min(defaults[name], top)
        suggested = PowerOfTwo(max(1, default // _SPAN), min(top, default * _SPAN))
        return replace(knobs.pop(name), default=default, suggested=suggested)

    # Symmetry and screening leave a fraction of a determinant's excitations; D2h alone leaves about an eighth.
    couplings = filling.excitations // 8
    candidates = min(sources * filling.excitations, filling.determinants)
    tiles = PowerOfTwo(32, 512) if on_gpu else PowerOfTwo(4, 64)
    knobs["tile"] = replace(knobs["tile"], default=TILES[device.kind], suggested=tiles)
    # "auto" leaves alone what has no effect here, and what a round's energy cannot show the cost of.
    unseen = [] if on_gpu else ["prefetch"]
    if table.scope == "round":
        unseen += FOR_LATER_ROUNDS
    for name in unseen:
        knobs[name] = replace(knobs[name], suggested=Choice([getattr(_DEFAULTS, name)]))
        if name not in ("train_steps", "learning_rate"):  # a round trains, for the next one
            knobs[name] = idle(knobs[name])
    batches = {
        "generate_batch": batch("generate_batch", sources, couplings * costs.sorted_coupling),
        "infer_batch": batch("infer_batch", candidates, costs.inferred),
        "energy_batch": batch("energy_batch", sources, couplings * costs.located_coupling),
    }
    return {**batches, "devices": devices_knob(hardware), **knobs}


def _metrics(table: ProblemTable) -> dict[str, Metric]:
    cure = "it is not computed; add {} = true to [problem]"
    unasked = None if table.second_order or table.extrapolate else cure.format("second_order")
    unextrapolated = None if table.extrapolate else cure.format("extrapolate")
    one_state = None if table.states > 1 else "there is one state; use energy, or add states to [problem]"
    return {
        "energy": Metric("exact", help="variational, in Hartree, with the core energy", unit="Ha", shown=True),
        "mean_energy": Metric(
            "exact", unusable=one_state, help="of the states, where there are several", unit="Ha", shown=True
        ),
        "second_order": Metric(
            "exact", unusable=unasked, help="the Epstein-Nesbet correction to it, where asked for", unit="Ha"
        ),
        "extrapolated_energy": Metric(
            "exact",
            None,
            unusable=unextrapolated,
            help="an estimate of full CI, where asked for",
            unit="Ha",
            shown=True,
        ),
        "extrapolation_uncertainty": Metric(
            "exact", unusable=unextrapolated, help="how far from that estimate full CI may lie", unit="Ha", shown=True
        ),
        "spin_squared": Metric("exact", help="⟨S²⟩"),
        "irrep": Metric("exact", help="of the sector that was solved, where an FCIDUMP's ORBSYM names it"),
        "determinants": Metric("exact", help="in the selected space"),
        "rounds": Metric("exact"),
        "unique": Metric("exact", help="distinct determinants that the last round generated"),
        "redundancy": Metric("exact", help="the share of the last round's couplings that were duplicates"),
        "imbalance": Metric("exact", help="the most of those determinants on one device, over the mean"),
        "spilled_bytes": Metric("exact", pool="max", help="that left the devices to wait for their next use"),
        "couplings_per_second": Metric("timing", "higher", help="non-zero ones, over the generation kernel's time"),
        "determinants_per_second": Metric("timing", "higher", help="determinants over seconds, for scaling studies"),
        "generate_seconds": Metric("timing", help="stage 1: generation and de-duplication"),
        "infer_seconds": Metric("timing", help="stage 2: scores and the top K"),
        "energy_seconds": Metric("timing", help="stage 3: the matrix and its lowest eigenpair"),
        "train_seconds": Metric("timing", help="training the network"),
        **common_metrics("the whole solve, or the one round", "per device; on a CPU, without Python and its libraries"),
    }


def _snippet(table: ProblemTable, folder: Path) -> str:
    """Python that solves the study's problem from any working folder."""

    def keywords(*names: str) -> str:
        return "".join(f", {name}={getattr(table, name)!r}" for name in names if name in table.model_fields_set)

    def absolute(path: str) -> str:
        return str(folder.absolute() / Path(path).expanduser())

    if table.atom is not None:
        atom = absolute(table.atom) if names_file(table.atom) else table.atom
        source = f"molecule({atom!r}, {table.basis!r}{keywords('charge', 'spin', 'frozen', 'orbitals')})"
    else:
        source = f"read_fcidump({absolute(str(table.fcidump))!r})"
    size = str(table.max_determinants)
    if table.scaling == "weak":
        size += ' * parameters.get("devices", 1)'
    options = keywords(
        "target_energy", "second_order", "extrapolate", "states", "start", "orbital_basis", "device_memory"
    )
    if table.atom is None:
        options += keywords("spin")
    return (
        f"import autotune\n\nhamiltonian = autotune.sci.{source}\nparameters = {{best}}\n"
        f"solution = autotune.sci.solve(hamiltonian, {size}{options}, **parameters)"
    )
