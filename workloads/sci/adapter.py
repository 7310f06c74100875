"""The sci workload."""

import io
from collections.abc import Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from runners.hardware import Hardware
from runners.meters import Meter, added_memory_bytes, team_metrics
from runners.rank import Rank, single_rank
from search_spaces.parameters import Config
from workloads.contract import Answer, Description, Effort, Inputs, Sample, Workload, fingerprint
from workloads.errors import BadInput, Infeasible, require_extra
from workloads.sci import EFFORT_KEYS, KERNEL_VERSION
from workloads.sci.audit import RoundResult, check_eigenpair, check_kernels, check_round
from workloads.sci.description import STAGES, describe
from workloads.sci.engines.choice import make_engine
from workloads.sci.hamiltonian.integrals import Hamiltonian
from workloads.sci.problem import ProblemTable, content, load_system, system_hash
from workloads.sci.settings import Settings
from workloads.sci.solver.convergence import converge, warm_up
from workloads.sci.solver.extrapolation import Extrapolation
from workloads.sci.solver.natural_orbitals import Orbitals, choose_orbitals, resumed_orbitals
from workloads.sci.solver.pipeline import Pipeline
from workloads.sci.solver.saved_round import SavedRound
from workloads.sci.solver.sectors import irrep
from workloads.sci.solver.solution import Solution, conclude, state_warnings
from workloads.support.device_memory import usable_bytes
from workloads.support.first_rank import on_first_rank
from workloads.support.user_input import parse_table

if TYPE_CHECKING:
    from workloads.sci.engines.interface import Engine

_SAME_ENERGY = 1e-6  # Hartree


class SciWorkload(Workload):
    """Selected configuration interaction, with perturbation theory or a neural network choosing the determinants."""

    kernel_version = KERNEL_VERSION
    effort_keys = EFFORT_KEYS
    example: ClassVar[Mapping[str, Any]] = {"atom": "N 0 0 0; N 0 0 1.0977", "basis": "sto-3g", "max_determinants": 256}

    def __init__(self, problem: Mapping[str, Any], folder: Path) -> None:
        super().__init__(problem, folder)
        table = parse_table(ProblemTable, problem, "[problem]")
        require_extra("sci", "torch")
        self._system = load_system(table, folder)
        if table.checkpoint is not None:
            table = table.model_copy(update={"checkpoint": str(folder / Path(table.checkpoint).expanduser())})
        table.check(self._system.filling)
        self._table = table
        self.fingerprint = fingerprint(content(table, self._system))
        self.content_hash = system_hash(self._system)
        self._engine: Engine | None = None
        self._hamiltonian: Hamiltonian  # in the orbitals of the engine
        self._warm: set[tuple[str, int, int]] = set()
        self._results: dict[tuple[object, int], RoundResult] = {}

    def describe(self, hardware: Hardware) -> Description:
        return describe(self._table, self._system.filling.with_spin(self._table.spin), hardware, self.folder)

    def prepare(self, rank: Rank) -> bytes:
        """A round's state, and the orbitals: those of Hartree-Fock and natural ones may differ from run to run."""
        parts, system = {"integrals": b"", "state": b""}, self._system
        if not isinstance(system, Hamiltonian):
            parts["integrals"] = on_first_rank(rank, lambda: system.hamiltonian().to_bytes())
        self._given = self._given_hamiltonian(parts["integrals"])
        try:
            orbitals = choose_orbitals(rank, self._given, self._table)
            parts["orbitals"] = orbitals.to_bytes()
            if self._table.scope == "round":
                self._make_engines(rank, orbitals)
                parts["state"] = SavedRound.make(self._pipeline(rank, Settings()), self._table).to_bytes()
        except Infeasible as error:
            raise BadInput(f"[problem] {error}") from None
        file = io.BytesIO()
        np.savez(file, allow_pickle=False, **{name: np.frombuffer(part, np.uint8) for name, part in parts.items()})
        return file.getvalue()

    def load(self, rank: Rank, prepared: bytes) -> None:
        parts = np.load(io.BytesIO(prepared))
        self._given = self._given_hamiltonian(parts["integrals"].tobytes())
        self._orbitals = Orbitals.from_bytes(parts["orbitals"].tobytes()) if "orbitals" in parts else Orbitals()
        self._make_engines(rank, self._orbitals)
        if self._table.scope == "round":
            self._saved = SavedRound.from_bytes(parts["state"].tobytes())
        # Most kernels compile here. A GPU's other tiles wait for a trial that uses them.
        self._warm_up(replace(self._pipeline(rank, Settings()), cap_bytes=usable_bytes(rank)))

    def measure(self, rank: Rank, config: Config, inputs: Inputs, effort: Effort) -> Sample:
        settings = Settings.of({name: value for name, value in config.items() if name != "devices"})
        # A trial that resumed would be timed on a part of the work.
        checkpoint = self._table.checkpoint if effort.stated else None
        size = min(self._table.determinants(rank.size), self._given.filling.determinants)
        options = self._table.model_copy(update={"max_determinants": size, "checkpoint": checkpoint})
        self._make_engines(rank, resumed_orbitals(rank, self._given, options) or self._orbitals)
        pipeline = self._pipeline(rank, settings)
        with pipeline.engine.capped(pipeline.cap_bytes):
            self._warm_up(pipeline)
            if options.scope == "solve":
                with Meter(rank) as meter:
                    state = converge(pipeline, options, inputs.seed)
            else:
                before = self._saved.state_for(pipeline, size)
                with Meter(rank) as meter:
                    state, selection = pipeline.round(before, size)
                self._compare(rank, RoundResult(state, selection), settings, size)
                state = replace(state, best=state.current)
            solution = conclude(pipeline, options, state)

        metrics = team_metrics(rank, meter)
        if rank.device.kind == "cpu":  # what device_memory caps; the rest of the process is Python and its libraries
            metrics["peak_memory_bytes"] = added_memory_bytes(rank, meter) + pipeline.engine.resident_bytes
        if self._hamiltonian.irreps:
            metrics["irrep"] = irrep(self._hamiltonian, state.representatives(self._hamiltonian.filling)[0])
        for found in state.best_states:
            check_eigenpair(self._cpu.engine, self._hamiltonian, found)
        # Weak scaling gives each device count another problem, and a checkpoint may hold other settings' rounds.
        comparable = checkpoint is None and (options.scaling == "strong" or rank.size == 1)
        answer = Answer(values=solution.energies.tolist(), tolerance=0.0, absolute_tolerance=_SAME_ENERGY)
        return replace(self._sample(solution, metrics), answer=answer if comparable else None)

    def _given_hamiltonian(self, integrals: bytes) -> Hamiltonian:
        if isinstance(self._system, Hamiltonian):
            return self._system.with_spin(self._table.spin)
        return Hamiltonian.from_bytes(integrals).with_spin(self._system.spin)

    def _make_engines(self, rank: Rank, orbitals: Orbitals) -> None:
        """Makes this rank's engine, and the CPU pipeline that audits it, unless all ranks have them in `orbitals`."""
        if all(rank.gather(self._engine is not None and orbitals.are_those_of(self._hamiltonian))):
            return
        self._engine, self._hamiltonian = None, orbitals.applied_to(self._given)
        self._engine = make_engine(self._hamiltonian, rank)
        alone = single_rank("cpu")
        cpu = self._engine if rank.device.kind == "cpu" else make_engine(self._hamiltonian, alone)
        self._cpu = Pipeline(alone, cpu, self._hamiltonian, Settings(), usable_bytes(alone))

    def _pipeline(self, rank: Rank, settings: Settings) -> Pipeline:
        assert self._engine is not None
        cap_bytes = usable_bytes(rank, self._table.cap_bytes, held_bytes=self._engine.resident_bytes)
        return Pipeline(rank, self._engine.with_settings(settings), self._hamiltonian, settings, cap_bytes)

    def _warm_up(self, pipeline: Pipeline) -> None:
        """Compiles and audits each variant of the kernels once, outside any timing."""
        variant = pipeline.settings.selector, pipeline.engine.tile, pipeline.rank.size
        if not all(pipeline.rank.gather(variant in self._warm)):
            check_kernels(pipeline.engine, self._hamiltonian)
            warm_up(pipeline)
            if pipeline.rank.device.kind == "gpu":
                check_round(pipeline, self._cpu)
            self._warm.add(variant)

    def _compare(self, rank: Rank, result: RoundResult, settings: Settings, size: int) -> None:
        """Holds a round to the first one that differed from it in speed settings alone. Rank 0 has seen them all."""
        key = settings.answer_part, size
        if fault := on_first_rank(rank, lambda: self._results.setdefault(key, result).difference(result)):
            raise fault

    def _sample(self, solution: Solution, metrics: dict[str, float]) -> Sample:
        rounds, last, target = solution.rounds, solution.rounds[-1], self._table.target_energy

        def total(name: str) -> float:
            return sum(getattr(one, name) for one in rounds)

        metrics |= {name: total(name) for name in (*STAGES, "spilled_bytes")} | {
            "energy": solution.energy,
            "spin_squared": solution.spin_squared,
            "determinants": solution.determinants,
            "rounds": len(rounds),
            "unique": last.unique,
            "redundancy": last.redundancy,
            "imbalance": last.imbalance,
            "couplings_per_second": total("couplings") / total("kernel_seconds"),
            "determinants_per_second": solution.determinants / metrics["seconds"],
        }
        if self._table.states > 1:
            metrics["mean_energy"] = float(solution.energies.mean())
        if solution.second_order is not None:
            metrics["second_order"] = solution.second_order
        warnings = state_warnings(self._hamiltonian, solution)
        if target is not None and solution.energy > target:
            warnings.append(f"a solve ended above target_energy = {target}; raise max_determinants to reach it")
        states = zip(solution.sectors, solution.energies.tolist(), solution.spins_squared.tolist(), strict=True)
        found = [{"sector": sector, "energy": energy, "spin_squared": spin} for sector, energy, spin in states]
        rows = [{"round": number, **asdict(one), "redundancy": one.redundancy} for number, one in enumerate(rounds, 1)]
        details = {"rounds": rows, "state": found}
        if line := solution.extrapolation:
            metrics |= {"extrapolated_energy": line.energy, "extrapolation_uncertainty": line.uncertainty}
            details["extrapolation"] = _extrapolation_rows(line)
        for row, own in zip(found, solution.extrapolations or (), strict=False):
            row |= {"extrapolated_energy": own.energy, "extrapolation_uncertainty": own.uncertainty}
        return Sample(metrics, details=details, warnings=warnings)


def _extrapolation_rows(line: Extrapolation) -> list[dict[str, Any]]:
    """The solved spaces from the smallest on, and then the estimate, each with the fitted line's energy there."""
    points = [*zip(line.second_orders[::-1], line.energies[::-1], strict=True), (0.0, None)]
    return [
        {"second_order": correction, "energy": energy, "fitted_line": line.energy + line.slope * correction}
        for correction, energy in points
    ]
