"""A tuned Relay-BP decoder for `sinter collect`. Copy this file beside your circuits, and run:

autotune best NAME --format toml > relay.toml
PYTHONPATH=. sinter collect --circuits *.stim --decoders relay --processes 2 --max_shots 1000000 \
    --custom_decoders_module_function relay_sinter:decoders --save_resume_filepath stats.csv

On GPUs, give --processes their number.
"""

from autotune.relay import SinterDecoder, SinterSampler


def decoders():
    return {"relay": SinterSampler("relay.toml"), "relay-decoder": SinterDecoder("relay.toml")}
