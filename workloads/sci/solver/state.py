"""All that a solve carries from one round to the next, and its form on disk."""

import io
import json
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np

from workloads.errors import BadInput
from workloads.sci.hamiltonian.determinants import Wavefunction
from workloads.sci.hamiltonian.integrals import Filling
from workloads.support.user_input import reading

_FORMAT = 2  # format 1 lacks what describes spin-adapted rounds
_ROUNDING = 1e-7  # Hartree


@dataclass(frozen=True)
class Round:
    """What one round did. Counts are over the team, and times are the slowest rank's.

    Attributes:
        determinants: The size of the selected space after the round.
        energy: Its variational energy, in Hartree; for several states, their mean.
        generated: The couplings that proposed candidates, duplicates included.
        unique: The distinct determinants among them.
        imbalance: The most of those on one rank, over the mean.
        couplings: All that were generated, for candidates and for the matrix.
        spilled_bytes: What left the devices for lack of room.
        kernel_seconds: The time for counting and writing `couplings`, which is a part of the stages' times.
        generate_seconds: The time for generating and de-duplicating the candidates.
        infer_seconds: The time for ranking and selecting them.
        energy_seconds: The time for the matrix and Davidson's method.
        train_seconds: The time for training the network.
        capacity: `determinants`, and any room that was too small for another whole configuration.
        spin_adapted: Whether the round selected whole configurations, and projected onto one total spin.
    """

    determinants: int
    energy: float
    generated: int
    unique: int
    imbalance: float
    couplings: int
    spilled_bytes: int
    kernel_seconds: float
    generate_seconds: float
    infer_seconds: float
    energy_seconds: float
    train_seconds: float
    capacity: int
    spin_adapted: bool = False

    @property
    def redundancy(self) -> float:
        """The share of the generated determinants that were duplicates."""
        return 1 - self.unique / self.generated if self.generated else 0.0


@dataclass(frozen=True)
class SolverState:
    """A solve between two rounds. It is the same on all ranks."""

    start: np.ndarray  # the first determinant's occupations
    current: Wavefunction
    best: Wavefunction  # a round that swaps determinants may raise the energy
    screening: float  # lowered whenever it leaves too few candidates
    network: np.ndarray | int  # as saved, or the seed of one that is yet to be made
    rounds: tuple[Round, ...] = ()
    spin_adapted: bool = False  # rounds select whole configurations, and project onto the Hamiltonian's spin
    excited: tuple[Wavefunction, ...] = ()  # the states above `current` that are followed, in the same determinants
    best_excited: tuple[Wavefunction, ...] = ()  # the wanted states above `best`, from the same round
    rival_gap: float | None = None  # as in `Solution`, when further states were last judged

    @property
    def current_states(self) -> tuple[Wavefunction, ...]:
        return self.current, *self.excited

    @property
    def best_states(self) -> tuple[Wavefunction, ...]:
        return self.best, *self.best_excited

    def representatives(self, filling: Filling) -> list[np.ndarray]:
        """The occupations of a determinant in each best state's sector: a lone state's start, or the heaviest."""
        return [one.heaviest(filling) for one in self.best_states] if self.best_excited else [self.start]

    def to_bytes(self, identity: str = "", checksum: float = 0.0, rotation: np.ndarray | None = None) -> bytes:
        """An .npz file. The arguments describe the problem, as in `Checkpoint`."""
        file = io.BytesIO()
        plain = {"format": _FORMAT, "identity": identity, "sketch": checksum, "screening": self.screening}
        plain |= {"rounds": [asdict(one) for one in self.rounds], "spin_adapted": self.spin_adapted}
        plain["rival_gap"] = self.rival_gap
        arrays = {f"current_{key}": value for key, value in vars(self.current).items()}
        arrays |= {f"best_{key}": value for key, value in vars(self.best).items()}
        if rotation is not None:
            arrays["rotation"] = rotation
        for name, states in (("current", self.excited), ("best", self.best_excited)):
            arrays[f"{name}_excited"] = np.array([one.coefficients for one in states])
            plain[f"{name}_excited"] = [one.energy for one in states]
        np.savez(file, plain=json.dumps(plain), start=self.start, network=self.network, **arrays)
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes, identity: str = "", checksum: float = 0.0) -> "SolverState":
        """The reverse of `to_bytes`. Raises BadInput if the state belongs to another problem."""
        saved = np.load(io.BytesIO(data))
        plain = json.loads(saved["plain"].item())
        # Earlier files also name their selector and its width. Any selector can go on from any other's space.
        written_for = re.sub(r" (network|perturbative) \d+", "", plain["identity"])
        if plain["format"] > _FORMAT or written_for != identity or abs(plain["sketch"] - checksum) > _ROUNDING:
            raise BadInput("was written for other integrals, or another spin, states, start or release")
        current, best = (
            Wavefunction(saved[f"{name}_determinants"], saved[f"{name}_coefficients"], saved[f"{name}_energy"].item())
            for name in ("current", "best")
        )
        network = saved["network"] if saved["network"].ndim else saved["network"].item()
        rounds = tuple(Round(**{"capacity": one["determinants"], **one}) for one in plain["rounds"])
        excited, best_excited = (
            tuple(
                Wavefunction(lowest.determinants, *one)
                for one in zip(saved.get(key, ()), plain.get(key, ()), strict=True)
            )
            for key, lowest in (("current_excited", current), ("best_excited", best))
        )
        screening, spin_adapted = plain["screening"], plain.get("spin_adapted", False)
        several = excited, best_excited, plain.get("rival_gap")
        return cls(saved["start"], current, best, screening, network, rounds, spin_adapted, *several)


@dataclass(frozen=True)
class Checkpoint:
    """A file that is replaced whole, so that a run killed at any moment leaves the last finished round."""

    path: Path
    identity: str  # what must not change between the run that wrote it and the one that resumes
    checksum: float  # of the integrals
    rotation: np.ndarray | None = None  # `Hamiltonian.rotation`, which `saved_rotation` gives back

    def read(self) -> SolverState | None:
        """The saved state, or None if there is no file. Raises BadInput if it is damaged or of another problem."""
        if not self.path.exists():
            return None
        with _opened(self.path) as data:
            return SolverState.from_bytes(data, self.identity, self.checksum)

    def write(self, state: SolverState) -> None:
        partial = self.path.with_name(f".{self.path.name}.partial")
        with partial.open("wb") as file:
            file.write(state.to_bytes(self.identity, self.checksum, self.rotation))
            file.flush()
            os.fsync(file.fileno())
        partial.replace(self.path)


def saved_rotation(path: Path, orbitals: int) -> np.ndarray | None:
    """The orbitals in which a checkpoint was written, or None for the given ones. Raises BadInput as `read` does."""
    with _opened(path) as data:
        saved = np.load(io.BytesIO(data))
        rotation = saved["rotation"] if "rotation" in saved else None  # noqa: SIM401
        if rotation is not None and rotation.shape != (orbitals, orbitals):
            raise BadInput("was written for other integrals")
        return rotation


@contextmanager
def _opened(path: Path) -> Iterator[bytes]:
    """A checkpoint's bytes. Whatever goes wrong in parsing them becomes a BadInput that names the file."""
    with reading(path, 2**40):
        data = path.read_bytes()
    try:
        yield data
    except BadInput as error:
        raise BadInput(f"the checkpoint {path} {error}; name another file") from None
    except (ValueError, LookupError, EOFError, zipfile.BadZipFile):
        raise BadInput(f"{path} is not a checkpoint, or is damaged; name another file") from None
