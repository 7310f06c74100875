"""Excited states against full CI, and starts along a curve. docs/benchmarks/sci-states.md gives the method."""

import warnings
from dataclasses import replace

import figures
import numpy as np
from pyscf import fci, gto, mcscf, scf, symm

from autotune import sci
from runners.worker.caches import use_local_compile_caches

ACCURACY, STATES = 1.6e-3, 3  # Hartree, and the lowest so many
WATER = "O 0 0 0.1173; H 0 0.7572 -0.4692; H 0 -0.7572 -0.4692"
# Geometry, basis, 2S, frozen orbitals and the abelian point group.
MOLECULES = {
    "CH2 triplets, 6-31G": ("C 0 0 0; H 0 0.9892 0.4207; H 0 -0.9892 0.4207", "6-31g", 2, 1, "C2v"),
    "C2 singlets, STO-3G": ("C 0 0 0; C 0 0 1.2425", "sto-3g", 0, 0, "D2h"),
    "H2O singlets, 6-31G": (WATER, "6-31g", 0, 1, "C2v"),
}
QUICK = {"H2O singlets, STO-3G": (WATER, "sto-3g", 0, 0, "C2v")}


def full_ci(atom, basis, spin, frozen, group):
    """The lowest energies with their irreps, from PySCF alone. Each irrep is solved apart, so that none is skipped."""
    built = gto.M(atom=atom, basis=basis, spin=spin, symmetry=group, verbose=0)
    field = scf.RHF(built).run()

    def roots(irrep, count):
        active = mcscf.CASCI(field, built.nao - frozen, built.nelectron - 2 * frozen)
        active.canonicalization = False
        active.fcisolver = fci.direct_spin1_symm.FCI(built)
        active.fcisolver.set(wfnsym=irrep, nroots=count, conv_tol=1e-7, max_cycle=300)
        active.fix_spin_(shift=0.5, ss=spin / 2 * (spin / 2 + 1))
        active.kernel()
        if not np.all(active.fcisolver.converged):
            raise RuntimeError(f"PySCF did not converge in {irrep}")
        states = zip(np.atleast_1d(active.e_tot), active.ci if count > 1 else [active.ci], strict=True)
        return [(energy, irrep, fci.spin_square(one, active.ncas, active.nelecas)[1]) for energy, one in states]

    found = {irrep: roots(irrep, 1) for irrep in symm.param.IRREP_ID_TABLE[group]}
    while True:  # until each irrep has a root at or above the last wanted one
        lowest = sorted(state for own in found.values() for state in own)[:STATES]
        unfinished = [irrep for irrep, own in found.items() if own[-1][0] < lowest[-1][0] - 1e-6]
        if not unfinished:
            break
        found |= {irrep: roots(irrep, len(found[irrep]) + 1) for irrep in unfinished}
    if any(abs(multiplicity - spin - 1) > 0.01 for _, _, multiplicity in lowest):
        raise RuntimeError("a state of a higher spin is among PySCF's lowest")
    return np.array([energy for energy, _, _ in lowest]), [irrep for _, irrep, _ in lowest]


def listed(values, digits):
    return ", ".join(f"{value:.{digits}f}" for value in values)


def states(options):
    """The three lowest states, in the first space of 500 × 2ⁿ determinants that has all within 1.6 mHa of full CI"""
    for name, (atom, basis, spin, frozen, group) in (QUICK if options.quick else MOLECULES).items():
        exact, irreps = full_ci(atom, basis, spin, frozen, group)
        hamiltonian = sci.molecule(atom, basis, spin=spin, frozen=frozen)
        for orbitals in ("given", "natural"):
            for size in (500 * 2**doublings for doublings in range(8)):
                with warnings.catch_warnings(action="ignore"):  # small spaces may leave a state in doubt
                    found = sci.solve(hamiltonian, size, states=STATES, orbital_basis=orbitals, device="cpu")
                if (found.energies - exact).max() < ACCURACY:
                    break
            yield {
                "molecule": name,
                "irreps": ", ".join(irreps),
                "full CI": listed(exact, 6),
                "its determinants": hamiltonian.filling.determinants,
                "orbitals": orbitals,
                "determinants": found.determinants,
                "errors, mHa": listed(1e3 * (found.energies - exact), 2),
                "state in doubt": found.rival_gap is not None,
            }


def curve(options):
    """N2 in 6-31G, started cold, from the last bond length, and from there without matching the orbitals"""
    size, lengths = (500, (1.1, 1.3)) if options.quick else (8000, (1.1, 1.3, 1.5, 1.7))
    last = None
    for length in lengths:
        hamiltonian = sci.molecule(f"N 0 0 0; N 0 0 {length}", "6-31g", frozen=2)
        starts = [None, last, replace(last, orbital_signature=None)] if last else [None]
        found = [sci.solve(hamiltonian, size, start=one, orbital_basis="natural", device="cpu") for one in starts]
        if last:
            cold, warm, unmatched = found
            yield {
                "Å": length,
                "cold energy": f"{cold.energy:.6f}",
                "warm less cold, mHa": f"{1e3 * (warm.energy - cold.energy):.2f}",
                "cold rounds": len(cold.rounds),
                "warm rounds": len(warm.rounds),
                "first warm round above the end, mHa": f"{1e3 * (warm.rounds[0].energy - warm.energy):.2f}",
                "unmatched, mHa": f"{1e3 * (unmatched.rounds[0].energy - warm.energy):.2f}",
            }
        last = found[1 if last else 0]


if __name__ == "__main__":
    use_local_compile_caches()
    figures.main("sci_states", [states, curve])
