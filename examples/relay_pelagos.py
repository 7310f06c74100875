"""Pêlagos as an engine: put this file beside a study that has `engine = "relay_pelagos:make"`.

Pêlagos tunes its own kernels at each new batch size. A study makes that call before it starts the clock.

NOT RUN: it needs a GPU. It was written from Pêlagos's source at commit 0127224.
"""

import torch
from pelagos import RelayBPDecoder

from autotune.relay import keywords_for


def make(checks, priors, data_type="float32", **parameters):
    """A study may search `data_type` too. A worker sees only its own GPU."""
    decoder = RelayBPDecoder(
        checks, priors, data_type=data_type, perf="throughput", **keywords_for("pelagos", parameters)
    )

    def decode(syndromes):
        found = decoder.decode(torch.from_numpy(syndromes).to("cuda:0"))
        return {
            "corrections": found["errors"].cpu().numpy(),
            "converged": (found["found_count"] > 0).cpu().numpy(),
            "iterations": found["iterations"].cpu().numpy(),
        }

    return decode
