"""The decoder's parameters, and the GPU memory that they take."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

from search_spaces.parameters import Choice, Integer, Real
from workloads.errors import BadInput
from workloads.support.settings import CheckedSettings, parameter

if TYPE_CHECKING:
    from workloads.relay.inputs.model import Model

ENGINES = ("auto", "numba", "triton", "numpy")  # ours, which all give the same answers
RING_BATCHES = 4  # a GPU's rings of waiting shots and of answers hold this many batches
ITERATION_BINS = 256  # a GPU that counts shots keeps a histogram of the iterations below this, and logs the other shots
MOVE_SHARE = 16  # compaction moves at most one in this many of a batch's shots at a time

_answer = partial(parameter, changes_answer=True)
_legs = partial(_answer, when="legs > 0")
_launch = partial(parameter, searched="gpu", when="engine == 'triton'")  # accepted, and idle, on a CPU
_STRENGTH = Real(-1.99, 1.99)


@dataclass(frozen=True)
class Settings(CheckedSettings):
    """The decoder's parameters. Making one raises BadInput for a bad value, or a reversed interval of strengths."""

    batch_size: int = parameter(1024, Integer(1, 2**24), "shots in flight on a GPU; the shots of a shard on a CPU")
    gpu_block_shots: int = _launch(64, Choice([32, 64, 128, 256], ordered=True), "shots in one program's tile")
    gpu_block_nodes: int = _launch(
        8, Choice([1, 2, 4, 8, 16, 32], ordered=True), "checks or mechanisms in one program's tile"
    )
    gpu_warps: int = _launch(1, Choice([1, 2, 4, 8], ordered=True), "warps that run one program, at least")
    # These two stay off by default until they have run on a GPU, so that a fault in one costs a study only a trial.
    gpu_graphs: bool = _launch(False, Choice([False, True]), "replay rounds of iterations as CUDA or HIP graphs")
    gpu_sampling: bool = _launch(False, Choice([False, True]), "sample a study's shots and count failures on the GPU")

    gamma0: float = _answer(0.125, _STRENGTH, "the first pass's memory strength", suggested=Real(0, 0.7, 0.025))
    gamma_low: float = _legs(-0.24, _STRENGTH, "the least memory strength of a leg", suggested=Real(-0.6, 0.3))
    gamma_high: float = _legs(0.66, _STRENGTH, "the greatest memory strength of a leg", suggested=Real(0.3, 1.1))
    gamma_seed: int = _answer(
        0,
        Integer(0, 2**32 - 1),
        "picks each leg's memory strengths",
        suggested=Integer(0, 15),
        when="gamma_low < gamma_high",
    )
    # The limits of the next three keep a shot's iterations within 31 bits.
    pre_iterations: int = _answer(
        80, Integer(1, 100_000), "the first pass's iterations, at most", suggested=Integer(20, 160, 20)
    )
    leg_iterations: int = _legs(60, Integer(1, 20_000), "a leg's iterations, at most", suggested=Integer(20, 120, 10))
    legs: int = _answer(
        50, Integer(0, 100_000), "legs after the first pass, at most", suggested=Integer(10, 300, log=True)
    )
    solutions: int = _legs(
        1, Integer(1, 100_001), "solutions to find, of which the lightest is the answer", suggested=Integer(1, 5)
    )
    trusted_iterations: int = _answer(
        0,
        Integer(0, 100_000),
        "a solution found within so many iterations ends its shot, without further solutions",
        suggested=Integer(10, 50, 5),
        when=f"solutions > 1 and engine in {list(ENGINES)}",
    )
    precision: str = _answer(
        "int16", Choice(["int16", "int8", "float32"]), "of the messages", when=f"engine in {list(ENGINES)}"
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.gamma_low > self.gamma_high:
            raise BadInput(
                f"gamma_low ({self.gamma_low}) is above gamma_high ({self.gamma_high}); swap them, or narrow them"
            )


# The parameters that choose among our own compiled kernels. Another decoder is not given them.
KERNEL_PARAMETERS = (*(name for name in Settings.allowed if name.startswith("gpu_")), "precision")


def is_factory(name: object) -> bool:
    """Returns whether an engine's name has the form "module:factory"."""
    return isinstance(name, str) and ":" in name


def device_bytes(model: "Model", settings: Settings, corrections: bool = False) -> int:
    """Returns the GPU memory that `settings.batch_size` shots in flight need, at most.

    It is linear in the batch size.
    """
    width = {"int8": 1, "int16": 2, "float32": 4}[settings.precision]
    mechanisms, detectors, observable_words = model.num_mechanisms, model.num_detectors, model.num_observables // 64 + 1
    sign_bytes = model.num_edges // 8 + detectors
    truth = 8 * (observable_words + 2) if settings.gpu_sampling else 0  # with a shot's number, and padding to words
    record = 8 * (4 + observable_words + (mechanisms // 64 + 1 if corrections else 0)) + truth
    slot = 64 + record + width * mechanisms + (2 * width + 3) * detectors + sign_bytes
    shot = slot + slot // MOVE_SHARE + RING_BATCHES * (record + detectors // 8 + 1 + 2 * truth)
    tables = (24 + 8 * observable_words) * mechanisms + 8 * model.num_edges + 64 * sign_bytes + 16 * detectors
    if settings.gpu_sampling:
        tables += 8 * ITERATION_BINS + 16 * (mechanisms + 2) + 4 * (model.num_edges + model.observables.nnz)
    return tables + 16 * (settings.legs + 12) + (settings.batch_size + settings.gpu_block_shots) * shot
