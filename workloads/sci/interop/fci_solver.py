"""The class that PySCF calls. It replaces or refuses each method of PySCF's base class that takes a CI vector.

PySCF's `state_average_`, `state_specific_` and `fix_spin_` derive a class from this one, and override its public
methods to take lists of vectors. So no public method here calls another.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NoReturn, Self

import numpy as np
from pyscf.fci.direct_spin1 import FCIBase
from pyscf.lib import logger

from workloads.errors import BadInput
from workloads.sci import library
from workloads.sci.hamiltonian.integrals import Filling, pair_index
from workloads.sci.interop import active_space
from workloads.sci.interop.ci_vector import CIVector, needs_dense
from workloads.sci.interop.iteration import Iteration
from workloads.sci.interop.sparse_state import SparseState
from workloads.sci.problem import MAX_STATES
from workloads.sci.solver.sectors import has_irrep
from workloads.sci.solver.solution import SPIN_TOLERANCE, Solution, misses_spin
from workloads.support.library_calls import warn_caller
from workloads.support.user_input import whole

_NOT_OPTIONS = {
    "states": "give nroots",
    "checkpoint": "a checkpoint belongs to one set of orbitals, so set mc.chkfile and mc.chk_ci = True",
}


def _refusal(feature: str) -> Callable[..., NoReturn]:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        """Refused, since it needs a dense CI vector."""
        raise needs_dense(feature)

    return refuse


class FCISolver(FCIBase):
    """Selected CI as the solver of PySCF's CASCI and CASSCF: `mc.fcisolver = FCISolver(mol, 20_000)`.

    Args:
        mol: PySCF's molecule. It gives the point group in which `wfnsym` is read, and where the log goes.
        max_determinants: The most determinants in the selected space, which all roots share.
        nroots: How many of the lowest states to find.
        wfnsym: The irrep of the states, by name or number. It applies where there is an `orbsym`.
        **options: Keywords of `solve`, but for `states` and `checkpoint`. `spin` is the total spin as 2S,
            like `fix_spin_`. `orbital_basis` is "natural" unless the whole space fits.

    Attributes:
        spin: The excess of α over β electrons, as in PySCF's solvers, or None for that of `nelec`.
        orbsym: PySCF's irrep of each active orbital. A CASCI or CASSCF of a symmetric molecule sets it.
        solution: The `Solution` behind the last result of `kernel`, with any `second_order` and `extrapolation`.

    Raises:
        BadInput: An argument is wrong. `options` are checked by the first solve.
    """

    _keys = frozenset({"max_determinants", "options", "solution"})  # PySCF warns of attributes that no class lists
    _solve: Callable[..., Solution] = staticmethod(library.solve)

    def __init__(
        self,
        mol: Any = None,
        max_determinants: int = 4096,
        *,
        nroots: int = 1,
        wfnsym: int | str | None = None,
        **options: Any,
    ) -> None:
        if mol is not None and not hasattr(mol, "groupname"):
            raise BadInput(f"FCISolver takes a PySCF molecule or None, and then max_determinants; it got {mol!r} first")
        for name in options.keys() & _NOT_OPTIONS:
            raise BadInput(f"FCISolver takes no {name}; {_NOT_OPTIONS[name]}")
        super().__init__(mol)
        self.max_determinants, self.nroots, self.wfnsym, self.options = max_determinants, nroots, wfnsym, options
        self.solution: Solution | None = None

    def copy(self) -> Self:
        """A solver with the same settings, which can then be changed apart."""
        other = super().copy()
        other.options = dict(self.options)
        return other

    def dump_flags(self, verbose: Any = None) -> Self:
        """Writes the settings to PySCF's log."""
        log = logger.new_logger(self, verbose)
        log.info("******** selected CI ********")
        for name in ("max_determinants", "nroots", "spin", "wfnsym", "options"):
            log.info("%s = %s", name, getattr(self, name))
        return self

    def kernel(
        self, h1e: Any, eri: Any, norb: int, nelec: Any, ci0: Any = None, **keywords: Any
    ) -> tuple[Any, CIVector | list[CIVector]]:
        """The lowest energy and its vector or, for several roots, an array of energies and a list of vectors.

        Args:
            h1e: The one-electron integrals, as a real symmetric matrix.
            eri: (pq|rs), in full or in any of PySCF's packings.
            norb: The number of orbitals.
            nelec: The number of electrons, or a pair of those of each spin.
            ci0: An earlier result, whose determinants are kept unless others are lower. Of any other vector, only the
                symmetry is used.
            **keywords: `ecore` is added to the energies. `nroots`, `orbsym` and `wfnsym` override the attributes.
                The rest steer PySCF's own Davidson method, and are ignored.

        Raises:
            BadInput: The integrals are unrestricted or complex, or no such states exist. Also whatever `solve` raises.

        Warns:
            RuntimeWarning: A lone root's ⟨S²⟩ is not that of the spin that was asked for, or else of the projection.
        """
        self.check_sanity()
        self.converged = False
        self.solution, vectors = self._roots(h1e, eri, norb, nelec, ci0, keywords, reselect=True)
        filling = vectors[0].state.filling
        if misses_spin(asked := filling.with_spin(self._total_spin(filling)), self.solution):
            # The text holds no ⟨S²⟩, so that Python shows it once and not in every iteration of CASSCF.
            warn_caller(
                f"FCISolver found a state whose ⟨S²⟩ is more than {SPIN_TOLERANCE} above {asked.least_spin_squared:g}, "
                "since the electrons fix only the spin's projection; call mc.fix_spin_(ss=…) for one total spin",
                RuntimeWarning,
            )
        self.norb, self.nelec, self.converged = norb, (filling.alpha, filling.beta), True
        self.eci, self.ci = _as_pyscf_returns(self.solution, vectors)
        return self.eci, self.ci

    def approx_kernel(
        self, h1e: Any, eri: Any, norb: int, nelec: Any, ci0: Any = None, **keywords: Any
    ) -> tuple[Any, CIVector | list[CIVector]]:
        """As `kernel` with these `h1e`, `eri`, `norb`, `nelec` and `keywords`, but within the determinants of `ci0`.

        One-step CASSCF calls it between its macro iterations.
        """
        return _as_pyscf_returns(*self._roots(h1e, eri, norb, nelec, ci0, keywords, reselect=False))

    def energy(self, h1e: Any, eri: Any, fcivec: Any, norb: int, nelec: Any, link_index: Any = None) -> float:
        """The expectation value of these integrals, from the density matrices."""
        state, pair = self._state(fcivec, norb, nelec), pair_index(norb).ravel()
        integrals = active_space.hamiltonian_of(h1e, eri, state.filling, 0.0, None)
        one, two = (state.density_matrix(particles, by_spin=False) for particles in (1, 2))
        return float(np.vdot(integrals.one_body, one) + np.vdot(integrals.two_body[np.ix_(pair, pair)], two) / 2)

    def make_rdm1(self, fcivec: Any, norb: int, nelec: Any, link_index: Any = None) -> np.ndarray:
        """[p, q] is ⟨q† p⟩, summed over the spins."""
        return self._state(fcivec, norb, nelec).density_matrix(1, by_spin=False)

    def make_rdm2(self, fcivec: Any, norb: int, nelec: Any, link_index: Any = None) -> np.ndarray:
        """[p, q, r, s] is ⟨p† r† s q⟩, summed over the spins."""
        return self._state(fcivec, norb, nelec).density_matrix(2, by_spin=False)

    def make_rdm12(self, fcivec: Any, norb: int, nelec: Any, link_index: Any = None) -> tuple[np.ndarray, ...]:
        """What `make_rdm1` and `make_rdm2` give."""
        state = self._state(fcivec, norb, nelec)
        return tuple(state.density_matrix(particles, by_spin=False) for particles in (1, 2))

    def make_rdm1s(self, fcivec: Any, norb: int, nelec: Any, link_index: Any = None) -> tuple[np.ndarray, ...]:
        """The α and the β one-particle matrix."""
        return tuple(self._state(fcivec, norb, nelec).density_matrix(1, by_spin=True))

    def make_rdm12s(self, fcivec: Any, norb: int, nelec: Any, link_index: Any = None) -> tuple[Any, ...]:
        """The α and β one-particle matrices, and the αα, αβ and ββ two-particle ones."""
        state = self._state(fcivec, norb, nelec)
        return tuple(tuple(state.density_matrix(particles, by_spin=True)) for particles in (1, 2))

    def trans_rdm1(self, cibra: Any, ciket: Any, norb: int, nelec: Any, link_index: Any = None) -> np.ndarray:
        """[p, q] is ⟨bra|q† p|ket⟩, for two roots of one solve."""
        return self._state(ciket, norb, nelec).density_matrix(1, self._state(cibra, norb, nelec), by_spin=False)

    def trans_rdm1s(self, cibra: Any, ciket: Any, norb: int, nelec: Any, link_index: Any = None) -> tuple[Any, ...]:
        """The α and the β part of `trans_rdm1`."""
        return tuple(self._state(ciket, norb, nelec).density_matrix(1, self._state(cibra, norb, nelec), by_spin=True))

    def trans_rdm12(self, cibra: Any, ciket: Any, norb: int, nelec: Any, link_index: Any = None) -> tuple[Any, ...]:
        """`trans_rdm1`, and ⟨bra|p† r† s q|ket⟩."""
        bra, ket = self._state(cibra, norb, nelec), self._state(ciket, norb, nelec)
        return tuple(ket.density_matrix(particles, bra, by_spin=False) for particles in (1, 2))

    def spin_square(self, fcivec: Any, norb: int, nelec: Any) -> tuple[float, float]:
        """⟨S²⟩, and the multiplicity 2S + 1."""
        spin_squared = self._state(fcivec, norb, nelec).spin_squared
        return spin_squared, math.sqrt(4 * spin_squared + 1)

    def large_ci(self, fcivec: Any, norb: int, nelec: Any, tol: float = 0.1, return_strs: bool = True) -> list[Any]:
        """Each coefficient above `tol`, with its α and β strings in binary or, without `return_strs`, as orbitals."""
        found = self._state(fcivec, norb, nelec).heaviest(tol)
        if not return_strs:
            return found
        return [(value, *(bin(sum(1 << int(p) for p in each)) for each in strings)) for value, *strings in found]

    def transform_ci_for_orbital_rotation(self, fcivec: Any, norb: int, nelec: Any, u: np.ndarray) -> Any:
        """The state `fcivec` of `nelec` electrons, exactly, for the `norb` orbitals that are the columns of `u`."""
        state = self._state(fcivec, norb, nelec)
        if np.shape(u) != (norb, norb) or not np.allclose(np.transpose(u) @ u, np.eye(norb), atol=1e-8):
            raise needs_dense("a rotation that is not one orthogonal matrix for both spins")
        rotated, sparse = state.in_new_orbitals(np.asarray(u)), CIVector.all_in(fcivec)
        return CIVector.of(rotated, sparse[0].history) if sparse else rotated.dense()

    absorb_h1e = contract_1e = contract_2e = contract_ss = gen_linkstr = make_hdiag = pspace = _refusal(
        "newton(), one state's gradient within an average, or another product with the Hamiltonian"
    )
    make_rdm123 = make_rdm123s = make_rdm1234 = make_rdm1234s = _refusal("a three- or four-particle density matrix")
    trans_rdm12s = _refusal("a two-particle transition density matrix by spin")
    nevpt_intermediate = _make_dm123 = _refusal("NEVPT2")

    def _roots(
        self, h1e: Any, eri: Any, norb: int, nelec: Any, ci0: Any, keywords: dict[str, Any], *, reselect: bool
    ) -> tuple[Solution, list[CIVector]]:
        nroots, orbsym, wfnsym = (
            getattr(self, name) if keywords.get(name) is None else keywords[name]
            for name in ("nroots", "orbsym", "wfnsym")
        )
        filling, group = active_space.filling_of(norb, nelec, self.spin), getattr(self.mol, "groupname", None)
        orbsym = None if orbsym is None or not len(orbsym) else np.asarray(orbsym)
        hamiltonian = active_space.hamiltonian_of(h1e, eri, filling, keywords.get("ecore", 0.0), orbsym)
        hamiltonian, nroots = replace(hamiltonian, warns_of_spin=False), whole(nroots)
        if type(nroots) is not int or not 1 <= nroots <= MAX_STATES:
            raise BadInput(f"nroots must be a whole number from 1 to {MAX_STATES}, not {nroots!r}")
        options = {**self.options, "states": nroots, "spin": self._total_spin(filling)}
        if orbsym is not None:
            irrep = self._irrep(filling, ci0, orbsym, wfnsym, group)
            hamiltonian = replace(hamiltonian, irrep=irrep % 10 + 1)
        elif wfnsym is not None:
            raise BadInput(f"wfnsym = {wfnsym!r} needs the orbitals' irreps; build the molecule with symmetry = True")
        iteration = Iteration(self._solve, hamiltonian, whole(self.max_determinants), options)
        solution, vectors = iteration.run(CIVector.all_in(ci0), reselect=reselect)
        if not has_irrep(hamiltonian, solution.occupations[0].ravel()):
            raise BadInput(
                f"the solve did not keep to wfnsym = {wfnsym!r}; give a start of that irrep or none, and enough "
                "determinants for its open shells"
            )
        if reselect and orbsym is not None and group in active_space.LINEAR_GROUPS:
            for state in (vector.state for vector in vectors):
                matrices = (state.density_matrix(particles, by_spin=False) for particles in (1, 2))
                active_space.check_momentum(hamiltonian, orbsym, irrep, *matrices)
        return solution, vectors

    def _total_spin(self, filling: Filling) -> int | None:
        """2S, from `fix_spin_` or the option `spin`, or None where any will do."""
        spin, least = whole(self.options.get("spin")), abs(filling.alpha - filling.beta)
        if hasattr(self, "ss_value"):  # fix_spin_ sets it, to None for the lowest spin
            exact = least if self.ss_value is None else math.sqrt(max(0, 4 * self.ss_value + 1)) - 1
            if abs(exact - round(exact)) > 1e-3 or exact < 0:
                raise BadInput(f"fix_spin_ got ss = {self.ss_value}, which is no S(S + 1); use 0, 0.75, 2, 3.75, 6, …")
            if spin not in (None, round(exact)):
                raise BadInput(
                    f"fix_spin_ asks for 2S = {round(exact)}, and FCISolver for spin = {spin}; give only one"
                )
            spin = round(exact)
        if isinstance(spin, int) and spin < least:
            raise BadInput(
                f"{filling.alpha} α and {filling.beta} β electrons cannot have a total spin (2S) of {spin}; "
                f"give the active space fewer unpaired electrons, or set fcisolver.spin = {spin}"
            )
        return spin

    def _irrep(
        self, filling: Filling, ci0: Any, orbsym: np.ndarray, wfnsym: int | str | None, group: str | None
    ) -> int:
        """`wfnsym`, or else as PySCF guesses: that of `ci0`, or of the determinant that fills the first orbitals."""
        if wfnsym is not None:
            return active_space.irrep_id(wfnsym, group)
        first = ci0[0] if isinstance(ci0, list | tuple) else ci0
        if not isinstance(first, np.ndarray):
            return active_space.determinant_irrep(filling.first_orbitals.reshape(2, -1), orbsym, group)
        sparse = CIVector.all_in(first)
        state = sparse[0].state if sparse else SparseState.from_dense(first, filling)
        return active_space.determinant_irrep(state.leading(1)[0], orbsym, group)

    def _state(self, fcivec: Any, norb: int, nelec: Any) -> SparseState:
        filling, sparse = active_space.filling_of(norb, nelec, self.spin), CIVector.all_in(fcivec)
        if len(sparse) > 1:
            raise BadInput(f"this takes one CI vector and got {len(sparse)}; pick a root, as in mc.ci[0]")
        state = sparse[0].state if sparse else SparseState.from_dense(np.asarray(fcivec), filling)
        if state.filling != filling:
            raise BadInput(f"the CI vector has {state.filling}, and the call {filling}; run the solver again")
        return state


def _as_pyscf_returns(solution: Solution, vectors: list[CIVector]) -> tuple[Any, CIVector | list[CIVector]]:
    # A lone energy is NumPy's float, whose methods PySCF's solvent models call.
    return (solution.energies[0], vectors[0]) if len(vectors) == 1 else (np.array(solution.energies), vectors)
