"""A compiled contraction, which keeps its plan, its memory and its workers."""

import threading
from collections.abc import Hashable, Sequence
from typing import Any, Self

from runners.forks import reset_in_children
from workloads.errors import BadInput
from workloads.tensor_network.calls.arguments import Call, read_call, read_network
from workloads.tensor_network.calls.evaluation import evaluate, request_of
from workloads.tensor_network.calls.request import Options, Request
from workloads.tensor_network.calls.runner import Runner, new_runner
from workloads.tensor_network.calls.workers import Workers
from workloads.tensor_network.inputs.other_networks import is_quimb_network, outer_indices
from workloads.tensor_network.planning.plan import Plan
from workloads.tensor_network.scaling import Extended, Scaled


class Contraction:
    """A contraction to call many times with new arrays. `compile` makes one.

    Use it in a `with` block, or call `close`. Threads may share it, and take turns. A forked child may use it too, and
    starts workers of its own.
    """

    def __init__(
        self,
        call: Call,
        options: Options,
        has_arrays: bool,
        output: Sequence[Hashable] | None,
        outer: Sequence[Hashable] = (),
    ) -> None:
        """Plans and allocates. Use `compile`, which prepares these arguments.

        Args:
            call: The structure and the arrays that `compile` was given.
            options: Its settings and devices.
            has_arrays: Whether it was given arrays, and not only their shapes.
            output: Its keyword `output`.
            outer: Without `output`, the result's axes for a network of quimb's.
        """
        if call.structure.is_empty:
            raise BadInput("an array has an axis of length 0, which leaves nothing to compile; use contract")
        self._call, self._options, self._has_arrays, self._output = call, options, has_arrays, output
        self._outer = outer
        self._workers = None if options.resources.is_alone else Workers(options.resources)
        self._lock, self._is_closed = threading.Lock(), False
        # Real and complex arrays, and tensors on each GPU, have plans of their own. Only the latest has its memory.
        self._runners: dict[Request, Runner] = {}
        reset_in_children(self)
        try:
            self._ready(request_of(call, options)[0])
        except BaseException:
            self.close()
            raise

    def __call__(self, *arrays: Any, with_exponent: bool = False) -> Any:
        """Contracts `arrays`, and returns what `contract` would.

        Args:
            *arrays: One array for each tensor, in the shapes that were compiled; or one network of the same structure,
                which brings its exponent; or nothing, for what `compile` was given.
            with_exponent: Whether to return (mantissa, exponent), for a value that no float could hold.

        Raises:
            BadInput: The arrays have other shapes or are not finite, or the contraction is closed.
            WorkerFailure: A worker died during this call. The next call starts new ones.
        """
        if len(arrays) == 1 and read_network(arrays[0], self._output) is not None:
            call = self._of_network(arrays[0])
        elif arrays or not self._has_arrays:
            call = self._call.with_operands(arrays)
        else:
            call = self._call
        return evaluate(call, self._options, with_exponent, self._contract)

    @property
    def plan(self) -> Plan:
        """The plan of the latest call, to print or to `save`."""
        return self._plan

    def close(self) -> None:
        """Frees the memory and ends the workers, once a call that is under way has returned."""
        with self._lock:
            self._is_closed, self._runners = True, {}
            if self._workers:
                self._workers.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __reduce__(self) -> Any:
        raise TypeError("a compiled contraction cannot be pickled; send its plan, and compile with plan= there")

    def reset_after_fork(self) -> None:
        """Replaces the lock in a forked child, where a thread of the parent may have held it."""
        self._lock = threading.Lock()

    def _of_network(self, network: Any) -> Call:
        output = self._output
        if self._outer and is_quimb_network(network) and set(outer_indices(network)) == set(self._outer):
            output = self._outer  # to quimb their order means nothing, and the result's axes must keep their meaning
        call, ours = read_call(network, (), output), self._call.structure
        if (call.structure.inputs, call.structure.output) != (ours.inputs, ours.output):
            raise BadInput(
                f"the network has another structure than the compiled one ({len(call.structure.inputs)} tensors, and "
                f"{len(ours.inputs)} were compiled), or its tensors or axes in another order; use contract, which "
                "keeps a plan for each structure"
            )
        return self._call.with_operands(call.operands.arrays, call.exponent)._replace(operands=call.operands)

    def _contract(self, request: Request, arrays: Sequence[Any], exponent: int) -> Scaled | Extended:
        with self._lock:
            return self._ready(request)(arrays, exponent)

    def _ready(self, request: Request) -> Runner:
        runner = self._runners.get(request)
        if runner and runner.is_allocated:
            return runner
        if self._is_closed:
            raise BadInput("the contraction is closed; compile it again")
        for other in self._runners.values():
            other.release()
        runner = self._runners[request] = runner or new_runner(request, self._workers)
        planned = runner.plan()
        runner.allocate(planned)
        self._plan = planned.plan
        return runner
