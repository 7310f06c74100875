"""CUDA-Q QEC as an engine: put this file beside a study that has `engine = "relay_cudaq:make"`.

It needs CUDA-Q QEC 0.7 or later, the first to take a sparse check matrix and to give a batch's results as arrays.

NOT RUN: it needs an NVIDIA GPU. It was written from the reference of `nv-qldpc-decoder`.
"""

import cudaq_qec
import numpy as np

from autotune import BadInput
from autotune.relay import keywords_for


def make(checks, priors, batch_size, proc_float="fp32", **parameters):
    """A study may search `proc_float` too. A worker sees only its own GPU."""
    if not hasattr(cudaq_qec, "BatchDecoderResult"):
        raise BadInput("this engine needs CUDA-Q QEC 0.7 or later; run: pip install 'cudaq-qec>=0.7'")
    decoder = cudaq_qec.get_decoder(
        "nv-qldpc-decoder",
        checks,
        error_rate_vec=priors,
        bp_batch_size=batch_size,
        proc_float=proc_float,
        opt_results={"num_iter": True},
        **keywords_for("cudaq", parameters),
    )

    def decode(syndromes):
        batch = decoder.decode_batch(list(syndromes.astype(np.float32)))
        return {
            "corrections": batch.result >= 0.5,
            "converged": batch.converged,
            "iterations": [each["num_iter"] for each in batch.opt_results],
        }

    return decode
