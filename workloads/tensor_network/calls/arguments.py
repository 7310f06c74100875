"""Reads the positional arguments of a call: those of `numpy.einsum`, or a network of ours, quimb's or cotengra's."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from workloads.errors import BadInput
from workloads.tensor_network.calls.equation import einsum_structure, split_einsum
from workloads.tensor_network.calls.operands import Operands, read_operands
from workloads.tensor_network.inputs import other_networks
from workloads.tensor_network.inputs.qiskit_circuit import is_qiskit_circuit
from workloads.tensor_network.network import Network, as_doubles
from workloads.tensor_network.paths.tree_file import GivenTree, read_tree
from workloads.tensor_network.structure import Structure, checked_structure


class Call(NamedTuple):
    """The contraction of `operands` in a `structure`, times 2^`exponent`, and the user's tree for it."""

    structure: Structure
    operands: Operands
    exponent: int = 0
    tree: GivenTree | None = None
    is_network: bool = False  # as NumPy arrays, its result is in double precision whatever the operands are

    def as_network(self) -> Network:
        """Returns it in double precision on the host. Raises BadInput if an entry is not finite."""
        arrays = as_doubles(self.operands.arrays)
        return Network(self.structure.inputs, self.structure.output, arrays, self.exponent)

    def with_operands(self, arrays: Sequence[Any], exponent: int = 0) -> "Call":
        """Returns the same call on other arrays. Raises BadInput unless they have the same shapes."""
        operands, wanted = read_operands(arrays), self.structure.shapes
        if (shapes := operands.shapes) != wanted:
            if len(shapes) != len(wanted):
                raise BadInput(f"the contraction takes {len(wanted)} arrays, and {len(shapes)} were given")
            position = next(at for at, shape in enumerate(shapes) if shape != wanted[at])
            raise BadInput(
                f"array {position} has shape {tuple(shapes[position])}, and the contraction was compiled for "
                f"{wanted[position]}; compile another for these shapes"
            )
        operands = _typed(operands, exponent, self.is_network)
        return Call(self.structure, operands, exponent, self.tree, self.is_network)


def read_call(source: Any, arrays: Sequence[Any], output: Sequence[Hashable] | None = None, tree: Any = None) -> Call:
    """Reads the arguments of `contract`. Raises BadInput where they do not fit together."""
    network = None if isinstance(source, str) else read_network(source, output)
    if network is None:
        if output is not None:
            raise BadInput("output= is for a network; an equation has its output after '->'")
        equation, given = split_einsum((source, *arrays))
        operands = read_operands(given)
        call = Call(einsum_structure(equation, operands.shapes), operands)
    else:
        is_ours, exponent = isinstance(source, Network), 0 if arrays else network.exponent
        operands = _typed(read_operands(arrays or network.arrays), exponent, is_ours)
        structure = checked_structure(tuple(map(tuple, network.inputs)), tuple(network.output), operands.shapes)
        call = Call(structure, operands, exponent, is_network=is_ours)
        if tree is None and other_networks.is_cotengra_tree(source):
            tree = source
    return call if tree is None else call._replace(tree=read_tree(tree, call.structure))


def read_network(source: Any, output: Sequence[Hashable] | None = None) -> Network | None:
    """Returns the terms and any arrays of a network of any kind, unchecked, or None if `source` is no network."""
    if is_qiskit_circuit(source):
        raise BadInput("a circuit has many values; pass it to amplitudes or expectation, or to network(circuit, …)")
    if other_networks.is_quimb_network(source):
        return other_networks.from_quimb(source, output)
    if other_networks.is_cotengra_network(source):
        source = Network(source.inputs, source.output, ())
    if not isinstance(source, Network):
        return None
    return source if output is None else Network(source.inputs, tuple(output), source.arrays, source.exponent)


def _typed(operands: Operands, exponent: int, is_network: bool) -> Operands:
    """Sets the result's type. A `Network` of NumPy arrays gives doubles, and so do integers with an exponent."""
    is_inexact = exponent and operands.dtype.kind in "biu"
    if operands.torch_device is None and (is_network or is_inexact):
        return Operands(operands.arrays, np.dtype(complex if operands.dtype.kind == "c" else float))
    if is_inexact:
        import torch

        return operands._replace(dtype=np.dtype(float), torch_dtype=torch.float64)
    return operands
