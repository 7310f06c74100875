"""CUDA-Q QEC as an engine: put this file beside a study that has `engine = "relay_cudaq:make"`.

NOT RUN: it needs an NVIDIA GPU. It was written from the reference of `nv-qldpc-decoder`.
"""

import cudaq_qec
import numpy as np

from autotune.relay import keywords_for


def make(checks, priors, batch_size, proc_float="fp32", **parameters):
    """A study may search `proc_float` too. A worker sees only its own GPU."""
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
        results = list(decoder.decode_batch(list(syndromes.astype(np.float32))))
        return {
            "corrections": np.array([result.result for result in results]) >= 0.5,
            "converged": [result.converged for result in results],
            "iterations": [result.opt_results["num_iter"] for result in results],
        }

    return decode
