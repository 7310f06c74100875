"""From a path, devices and their memory to the plan that is predicted to be fastest."""

import math
from collections.abc import Iterator

from workloads.errors import Infeasible
from workloads.tensor_network.engines.cpu.tiling import cpu_workspace_bytes
from workloads.tensor_network.engines.gpu.tiling import gpu_workspace_bytes
from workloads.tensor_network.paths.slicing import SlicedTrees
from workloads.tensor_network.paths.tree import Modes, Tree
from workloads.tensor_network.planning.arena import execution_order, place
from workloads.tensor_network.planning.distribution import SplitChoice, StepModel, distribute
from workloads.tensor_network.planning.layout import arrange
from workloads.tensor_network.planning.machine import Machine
from workloads.tensor_network.planning.plan import ONE, Plan, Step
from workloads.tensor_network.planning.shards import Exchange, strides_of
from workloads.tensor_network.settings import Settings

MAX_SLICES = 2**40
_MOST_MEMORY_SHARE = 0.97  # of the memory; the rest is for the error of the prediction
_NEGLIGIBLE = 1024  # where so many of the largest result would fit, narrower ones do not help
_SLICES_PER_GROUP = 4  # more of them even out the groups' shares no further
_KEPT_SHARE = 1024  # a result that is the same in all slices is kept if the largest is this many times its size


def make_plan(
    sliced_trees: SlicedTrees, is_complex: bool, settings: Settings, machine: Machine, memory_bytes: int
) -> Plan:
    """Returns the plan that is predicted to be fastest, over the group sizes and the sliced trees.

    Raises Infeasible, with the memory needed, where nothing fits in `memory_bytes` on each device.
    """
    whole, element_bytes = sliced_trees.whole, settings.element_bytes(is_complex)
    inputs_bytes = element_bytes * sum(map(whole.graph.size, whole.graph.inputs))
    refusal = f"the network does not fit in device_memory = {memory_bytes:,} bytes on {settings.devices} device(s)"
    if whole.largest * element_bytes > MAX_SLICES * memory_bytes * max(settings.group_sizes):
        power = (whole.largest * element_bytes).bit_length() - 1
        raise Infeasible(f"{refusal}: its largest tensor needs 2^{power} bytes, too many for {MAX_SLICES:.2g} slices")
    unsliced = f"its largest tensor, unsliced, needs {whole.largest * element_bytes:,}"
    if inputs_bytes >= memory_bytes:
        raise Infeasible(f"{refusal}: its inputs alone need {inputs_bytes:,} bytes on each, and {unsliced}")
    plans = [
        plan
        for group_size in settings.group_sizes
        for plan in _plans(sliced_trees, is_complex, group_size, settings, machine, memory_bytes)
    ]
    if fitting := [plan for plan in plans if fits(plan, memory_bytes)]:
        return min(fitting, key=lambda plan: plan.seconds)
    least = min(plans, key=lambda plan: plan.peak_memory_bytes)
    needed_bytes = math.ceil(least.peak_memory_bytes / _MOST_MEMORY_SHARE)
    needs = f"it needs {needed_bytes:,} bytes on each in {least.tree.slices:,} slices"
    if least.tree.slices > MAX_SLICES:
        needs += f" (the limit is {MAX_SLICES:,})"
    raise Infeasible(f"{refusal}: {needs}, and {unsliced}")


def _plans(
    sliced_trees: SlicedTrees,
    is_complex: bool,
    group_size: int,
    settings: Settings,
    machine: Machine,
    memory_bytes: int,
) -> Iterator[Plan]:
    """Yields plans of ever narrower trees until one fits and every group has work. The last may not fit."""
    fastest, capacity = math.inf, memory_bytes // settings.element_bytes(is_complex)  # in elements
    for tree in sliced_trees.within(capacity * group_size):
        if _peak_step_elements(tree) > capacity * group_size and tree.slices <= MAX_SLICES:
            continue
        plan = plan_tree(StepModel(tree, is_complex, group_size, settings, machine, memory_bytes))
        if group_size > 1 and not fits(plan, memory_bytes) and fits(plan, memory_bytes * 3 // 2):
            # Each step is chosen blind to the tensors that wait beside it, so thriftier steps may still fit.
            plan = plan_tree(StepModel(tree, is_complex, group_size, settings, machine, memory_bytes // 2))
        yield plan
        if fits(plan, memory_bytes):
            busy = tree.slices % plan.groups == 0 or tree.slices >= _SLICES_PER_GROUP * plan.groups
            if busy or plan.seconds > 1.5 * fastest:
                return
            fastest = min(fastest, plan.seconds)
        elif tree.slices > MAX_SLICES or tree.largest * _NEGLIGIBLE < capacity:
            return


def _peak_step_elements(tree: Tree) -> int:
    """Returns the elements that a group must hold at once, however it shares them. Inputs are left out."""
    leaves = len(tree.graph.inputs)
    held = [0] * leaves + tree.elements[leaves:]
    return max(held[left] + held[right] + held[result] for result, (left, right) in enumerate(tree.pairs, leaves))


def fits(plan: Plan, memory_bytes: int) -> bool:
    """Says whether `plan` may run in `memory_bytes` on each device."""
    return plan.peak_memory_bytes <= _MOST_MEMORY_SHARE * memory_bytes and plan.tree.slices <= MAX_SLICES


def plan_tree(model: StepModel) -> Plan:
    """Returns the plan of one sliced tree, whether or not it fits."""
    tree, graph, settings = model.tree, model.graph, model.settings
    choices = distribute(model)
    once = _made_once(model, choices)
    order = sorted(execution_order(tree), key=lambda result: result not in once)
    layouts: dict[int, Modes] = dict(enumerate(graph.inputs))
    buffers: dict[tuple[int, str], tuple[int, int, int]] = {}
    steps = []
    for time, result in enumerate(order):
        step, layouts[result], needs = _plan_step(model, result, choices[result], layouts, result in once)
        steps.append(step)
        buffers |= {name: (size, time, len(order) if name == (result, "") else time) for name, size in needs.items()}
        for tensor in step.operands:
            if tensor >= model.leaves and (tensor in once) == (result in once):
                buffers[tensor, ""] = (*buffers[tensor, ""][:2], time)
    offsets, start = {}, ONE + 1
    for leaf, term in enumerate(graph.inputs):
        offsets[leaf, ""] = start
        start += graph.size(term)
    placed, elements = place(buffers, start)
    products, width = [step.product for step in steps], 2 if model.is_complex else 1
    if model.machine.kind == "gpu":
        workspace = gpu_workspace_bytes(products, model.element_bytes, settings)
    else:
        workspace = cpu_workspace_bytes(products, model.element_bytes // width, width, settings.cpu_tile_bytes)
    workspace += model.element_bytes * max(model.staging_elements(step.result, step.choice) for step in steps)
    return Plan(
        tree=tree,
        settings=settings,
        machine=model.machine,
        is_complex=model.is_complex,
        group_size=model.group_size,
        steps=steps,
        layouts=layouts,
        offsets=offsets | placed,
        memory_bytes=model.memory_bytes,
        arena_elements=elements,
        peak_memory_bytes=elements * model.element_bytes + workspace,
    )


def _made_once(model: StepModel, choices: dict[int, SplitChoice]) -> set[int]:
    """Returns the small results that are the same in every slice, and so are made once and kept."""
    tree = model.tree
    if not tree.sliced:
        return set()
    same = {leaf for leaf, term in enumerate(tree.graph.inputs) if set(term).isdisjoint(tree.sliced)}
    small = tree.largest / _KEPT_SHARE
    for result, pair in enumerate(tree.pairs, model.leaves):
        if same.issuperset(pair) and tree.elements[result] <= small and choices[result] == SplitChoice():
            same.add(result)
    return {tensor for tensor in same if tensor >= model.leaves}


def _plan_step(
    model: StepModel, result: int, choice: SplitChoice, layouts: dict[int, Modes], once: bool
) -> tuple[Step, Modes, dict[tuple[int, str], int]]:
    """Returns the step, its result's layout, and the elements of each buffer that it starts."""
    tree, graph, devices = model.tree, model.graph, model.group_size
    operands, chunk, kept = model.operands(result), model.chunk_modes(result, choice), tree.legs[result]
    fixed = {*choice.split, *chunk, *choice.result, *tree.sliced}
    chunks = graph.size(chunk)
    needs = {(result, ""): tree.elements[result] // graph.size(choice.result) * model.rows(choice.result)}
    moved = 0
    strides = []
    for tensor, source, fetch in zip(operands, choice.operands, choice.fetches, strict=True):
        layout = layouts[tensor]
        if fetch == "all-gather":
            needs[tensor, "gathered"] = tree.elements[tensor]
            moved += tree.elements[tensor] * (devices - 1)
        elif fetch == "exchange":
            layout = tuple(mode for mode in layout if mode not in choice.split + chunk)
            block = graph.size(mode for mode in layout if mode not in source)
            moved_blocks, packed_blocks = Exchange(graph, source, choice.split, devices).traffic()
            moved += moved_blocks * block * chunks
            for turn in range(min(model.rows(choice.split) * chunks, 2)):
                needs |= {
                    (tensor, f"send{turn}"): packed_blocks * block,
                    (tensor, f"receive{turn}"): graph.size(layout),
                }
        strides.append({mode: stride for mode, stride in strides_of(graph, layout).items() if mode not in fixed})
    if choice.finish:
        moved += tree.elements[result] * (devices - 1) * (1 if choice.result else 2)
    if choice.finish == "reduce-scatter":
        needs[result, "partial"] = tree.elements[result]
    order = model.longest_lived if model.settings.layout == "lifetime" else list
    inner, product = arrange(graph, strides[0], strides[1], kept, order)
    work = graph.size(tree.legs[operands[0]] | tree.legs[operands[1]]) * (1 if choice.split else devices)
    estimate = model.estimate(result, choice)
    times = estimate.compute_seconds, estimate.communication_seconds
    step = Step(operands, result, choice, chunk, product, once, work, moved, *times)
    return step, (*choice.result, *(mode for mode in chunk if mode in kept), *inner), needs
