"""The electronic Hamiltonian in real, restricted orbitals."""

import hashlib
import io
import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from workloads.errors import BadInput
from workloads.support.sizes import ceil_div

MAX_ORBITALS = 128  # a spin orbital's number fits one byte


@dataclass(frozen=True)
class Filling:
    """How many electrons of each spin lie in how many orbitals."""

    orbitals: int
    alpha: int
    beta: int

    @classmethod
    def of(cls, orbitals: int, electrons: int, spin: int, cure: str) -> "Filling":
        """`spin` is the excess of α over β electrons. `cure` ends the message where the three do not go together."""
        if not 1 <= orbitals <= MAX_ORBITALS:
            raise BadInput(f"there are {orbitals} orbitals, and from 1 to {MAX_ORBITALS} are supported; {cure}")
        alpha, beta = (electrons + spin) // 2, (electrons - spin) // 2
        if electrons < 1 or (electrons + spin) % 2 or min(alpha, beta) < 0:
            raise BadInput(f"{electrons} electrons cannot have a spin (2S) of {spin}; {cure}")
        if max(alpha, beta) > orbitals:
            raise BadInput(f"{alpha} α and {beta} β electrons do not fit in {orbitals} orbitals; {cure}")
        return cls(orbitals, alpha, beta)

    @property
    def qubits(self) -> int:
        return 2 * self.orbitals

    @property
    def words(self) -> int:
        """The 64-bit words in a determinant's bit string."""
        return ceil_div(self.qubits, 64)

    @property
    def electrons(self) -> int:
        return self.alpha + self.beta

    @property
    def first_orbitals(self) -> np.ndarray:
        """The occupations of the determinant that fills the first orbitals."""
        return (np.arange(self.orbitals) < [[self.alpha], [self.beta]]).ravel().astype(np.uint8)

    @property
    def least_spin_squared(self) -> float:
        """S(S + 1) of the lowest total spin that these electrons can have, which is their projection's."""
        spin = abs(self.alpha - self.beta) / 2
        return spin * (spin + 1)

    def with_spin(self, spin: int | None) -> "Filling":
        """The same electrons, with `spin` more α than β ones. None changes nothing."""
        return self if spin is None else Filling.of(self.orbitals, self.electrons, spin, "check spin")

    @property
    def determinants(self) -> int:
        """The size of the full CI space."""
        return math.comb(self.orbitals, self.alpha) * math.comb(self.orbitals, self.beta)

    @property
    def excitations(self) -> int:
        """The singles and doubles of one determinant: a bound on its couplings."""
        a, b = (count * (self.orbitals - count) for count in (self.alpha, self.beta))
        same = sum(math.comb(count, 2) * math.comb(self.orbitals - count, 2) for count in (self.alpha, self.beta))
        return a + b + a * b + same


def pair_index(orbitals: int) -> np.ndarray:
    """[p, q] is the position of the unordered pair in a packed lower triangle."""
    p, q = np.indices((orbitals, orbitals))
    high, low = np.maximum(p, q), np.minimum(p, q)
    return high * (high + 1) // 2 + low


@dataclass(frozen=True, eq=False)
class Hamiltonian:
    """The integrals of an electronic Hamiltonian, in Hartree. Make one with `read_fcidump` or `molecule`.

    Attributes:
        filling: The numbers of `orbitals`, and of `alpha` and `beta` electrons.
        core: The nuclear repulsion and the energy of any frozen orbitals.
        one_body: The one-electron integrals, as a matrix over the orbitals.
        two_body: (pq|rs) in chemists' order, as a matrix over the pairs p ≥ q, like PySCF's fourfold form.
        irreps: An FCIDUMP's ORBSYM. Without `irrep`, it only names the sector.
        origin: A description of the molecule, where the integrals were computed from one.
        spin: 2S of the state that is solved for, or None for the lowest state of any spin.
        rotation: Where a solve has changed the orbitals, the new ones as columns in the given ones.
        leading: Where a first solve has found it, the occupations of the lowest state's heaviest determinant.
        irrep: The label in `irreps` of the states that are solved for, or None for the lowest of any symmetry.
        warns_of_spin: Whether a solve warns of its ⟨S²⟩. A caller that compares several solves checks the one it keeps.
    """

    filling: Filling
    core: float
    one_body: np.ndarray
    two_body: np.ndarray  # (pq|rs) is at [pair_index[p, q], pair_index[r, s]]
    irreps: tuple[int, ...] = ()
    origin: str = ""
    spin: int | None = None
    rotation: np.ndarray | None = None
    leading: np.ndarray | None = None
    irrep: int | None = None
    warns_of_spin: bool = True

    def with_spin(self, spin: int | None) -> "Hamiltonian":
        """The same integrals, to be solved for total spin `spin` (2S) in its highest projection.

        None changes nothing. Raises BadInput if the electrons cannot have that spin in these orbitals.
        """
        return self if spin is None else replace(self, filling=self.filling.with_spin(spin), spin=spin)

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the electron counts and of every bit of the integrals."""
        digest = hashlib.sha256(repr((self.filling, float(self.core))).encode())
        digest.update(np.ascontiguousarray(self.one_body).data)
        digest.update(np.ascontiguousarray(self.two_body).data)
        return digest.hexdigest()

    @property
    def checksum(self) -> float:
        """A weighted sum of all integrals. Unlike the fingerprint, it survives another machine's rounding."""
        one, two = (np.sin(np.arange(1, 1 + len(matrix)) ** 2) for matrix in (self.one_body, self.two_body))
        return float(self.core + one @ self.one_body @ one + two @ self.two_body @ two)

    @cached_property
    def diagonal_form(self) -> tuple[np.ndarray, np.ndarray]:
        """(f, M) over spin orbitals, so that occupations x have the energy core + f·x + x·M·x / 2."""
        pair = pair_index(self.filling.orbitals)
        coulomb = self.two_body[np.ix_(pair.diagonal(), pair.diagonal())]
        same = coulomb - self.two_body[pair, pair]
        return np.tile(self.one_body.diagonal(), 2), np.block([[same, coulomb], [coulomb, same]])

    def diagonal(self, occupations: np.ndarray) -> np.ndarray:
        """Returns ⟨D|H|D⟩ for each row of `occupations`, which has a 0 or 1 for every spin orbital."""
        field, repulsion = self.diagonal_form
        return self.core + occupations @ field + 0.5 * ((occupations @ repulsion) * occupations).sum(axis=-1)

    @property
    def first_orbitals_energy(self) -> float:
        """The energy of the determinant that fills the first orbitals: Hartree-Fock's, if they are sorted by energy."""
        return float(self.diagonal(self.filling.first_orbitals))

    def to_bytes(self) -> bytes:
        """The integrals as an .npz file, without `origin` and `spin`."""
        file, filling = io.BytesIO(), self.filling
        np.savez(
            file,
            filling=[filling.orbitals, filling.alpha, filling.beta],
            core=self.core,
            one_body=self.one_body,
            two_body=self.two_body[np.tri(len(self.two_body), dtype=bool)],
            irreps=self.irreps,
        )
        return file.getvalue()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Hamiltonian":
        """Returns the Hamiltonian whose `to_bytes` gave `data`."""
        saved = np.load(io.BytesIO(data))
        filling = Filling(*saved["filling"].tolist())
        lower = np.tri(math.comb(filling.orbitals + 1, 2), dtype=bool)
        two_body = np.zeros(lower.shape)
        two_body[lower] = two_body.T[lower] = saved["two_body"]
        return cls(filling, float(saved["core"]), saved["one_body"], two_body, tuple(saved["irreps"].tolist()))
