"""FCISolver inside PySCF's CASSCF, beside PySCF's own solver. docs/benchmarks/sci-casscf.md gives the method."""

import time

import figures
import numpy as np
from pyscf import ao2mo, gto, lib, mcscf, scf
from threadpoolctl import threadpool_limits

from autotune import sci
from runners.worker.caches import use_local_compile_caches

N2, WATER = "N 0 0 0; N 0 0 1.0977", "O 0 0 0.1173; H 0 0.7572 -0.4692; H 0 -0.7572 -0.4692"
O2, METHYLENE = "O 0 0 0; O 0 0 1.2075", "C 0 0 0; H 0 0.86 0.70; H 0 -0.86 0.70"
CONVERGED = 1e-9  # Hartree, where two runs are compared


def singlet(mc):
    return mc.fix_spin_(ss=0, shift=1)


# The molecule, the active orbitals and electrons, and what makes the calculation differ from a plain one.
COMPLETE = {
    "N₂": ({"atom": N2}, 8, 10, lambda mc: mc),
    "N₂, two-step": ({"atom": N2}, 8, 10, lambda mc: mc),
    "N₂ at 2.0 Å, D∞h, singlet": ({"atom": "N 0 0 0; N 0 0 2.0", "symmetry": True}, 6, 6, singlet),
    "O₂, triplet": ({"atom": O2, "spin": 2}, 6, 8, lambda mc: mc),
    "H₂O, ¹B₁": ({"atom": WATER, "symmetry": True}, 6, 8, lambda mc: singlet(mc).set(wfnsym="B1")),
    "H₂O, density fitting": ({"atom": WATER, "symmetry": True}, 6, 8, lambda mc: mc.density_fit()),
    "CH₂, average of three singlets": ({"atom": METHYLENE}, 6, 6, lambda mc: singlet(mc).state_average_([1 / 3] * 3)),
}


def mean_field(**molecule):
    return scf.RHF(gto.M(basis="cc-pvdz", verbose=0, **molecule)).run(conv_tol=1e-11)


def casscf(field, orbitals, electrons, max_determinants=None):
    """A calculation with our solver or, without `max_determinants`, with PySCF's."""
    mc = mcscf.CASSCF(field, orbitals, electrons)
    if max_determinants:
        mc.fcisolver = sci.FCISolver(field.mol, max_determinants, device="cpu")
    else:
        mc.fcisolver.set(conv_tol=1e-12, max_cycle=200)
    return mc


def run(mc, method="mc1step"):
    """Returns the macro iterations, whether they converged, and the CPU seconds."""
    steps, start = [], time.process_time()
    getattr(mc, method)(callback=lambda now: steps.append(now["imacro"]))
    return {"macro iterations": steps[-1], "converged": bool(mc.converged), "seconds": time.process_time() - start}


def density_error(mc):
    """How far the energy of the density matrices, with PySCF's integrals, is from the solver's."""
    one_body, core = mc.get_h1eff()
    one, two = mc.fcisolver.make_rdm12(mc.ci, mc.ncas, mc.nelecas)
    return abs(core + np.vdot(one_body, one) + np.vdot(ao2mo.restore(1, mc.get_h2eff(), mc.ncas), two) / 2 - mc.e_tot)


def complete(options):
    """CASSCF with room for the whole space, in cc-pVDZ"""
    for name, (molecule, orbitals, electrons, change) in list(COMPLETE.items())[: 1 if options.quick else None]:
        field, method = mean_field(**molecule), "mc2step" if "two-step" in name else "mc1step"
        ours, theirs = (change(casscf(field, orbitals, electrons, size)) for size in (4096, None))
        runs = [run(mc.set(conv_tol=CONVERGED), method) for mc in (ours, theirs)]
        yield {
            "calculation": name,
            "electrons, orbitals": f"{electrons}, {orbitals}",
            "energy": f"{ours.e_tot:.8f}",
            "from PySCF's": abs(ours.e_tot - theirs.e_tot),
            "from the density matrices'": density_error(ours),
            "macro iterations": runs[0]["macro iterations"],
            "PySCF's": runs[1]["macro iterations"],
            "both converged": runs[0]["converged"] and runs[1]["converged"],
        }


def incomplete(options):
    """CASSCF of N₂ in cc-pVDZ with 10 electrons in 10 orbitals, in a part of its 63,504 determinants"""
    field = mean_field(atom=N2, symmetry="D2h")
    exact = casscf(field, 10, 10)
    # The valence orbitals and two more σ ones. The ten lowest would hold only one of a π pair.
    orbitals = exact.sort_mo_by_irrep({"Ag": 3, "B1u": 3, "B2u": 1, "B3u": 1, "B2g": 1, "B3g": 1})
    exact.run(orbitals, conv_tol=CONVERGED)
    force = exact.Gradients().kernel()
    for size in (250,) if options.quick else (250, 1000, 4000):
        record = run(mc := singlet(casscf(field, 10, 10, size)).set(mo_coeff=orbitals))
        yield {
            "determinants": size,
            "error, mHa": 1e3 * (mc.e_tot - exact.e_tot),
            "gradient's error, Hartree/Bohr": abs(mc.Gradients().kernel() - force).max(),
            "from the density matrices'": density_error(mc),
            **record,
        }


def large(options):
    """CASSCF of N₂ in cc-pVDZ with 10 electrons in 20 orbitals"""
    field = mean_field(atom=N2, symmetry="D2h")
    for size in (500,) if options.quick else (5000, 20_000):
        mc = singlet(casscf(field, 20, 10, size))
        first = mc.casci(mc.mo_coeff)[0]
        record = run(mc)
        mc.fcisolver.options["extrapolate"] = True
        mc.casci(mc.mo_coeff, mc.ci)
        solution = mc.fcisolver.solution
        yield {
            "determinants": solution.determinants,
            "CASCI": f"{first:.6f}",
            "CASSCF": f"{mc.e_tot:.6f}",
            "extrapolated": f"{solution.extrapolation.energy:.5f} ± {solution.extrapolation.uncertainty:.5f}",
            "⟨S²⟩": solution.spin_squared,
            "from the density matrices'": density_error(mc),
            **record,
        }


def density(options):
    """The two-particle density matrices of N₂ in cc-pVDZ, with 10 electrons in 26 orbitals"""
    hamiltonian = sci.molecule(N2, "cc-pvdz", frozen=2)
    for size in (100, 1000) if options.quick else (100, 1000, 10_000, 100_000):
        solution = sci.solve(hamiltonian, size, device="cpu", final_rounds=0)
        start = time.process_time()
        solution.density_matrix(2)
        seconds = time.process_time() - start
        if size > 100:  # the first compiles the kernel
            yield {
                "determinants": size,
                "seconds": seconds,
                "over the last energy stage": seconds / solution.rounds[-1].energy_seconds,
            }


if __name__ == "__main__":
    use_local_compile_caches()
    with threadpool_limits(1), lib.with_omp_threads(1):
        figures.main("sci_casscf", [complete, incomplete, large, density])
