"""A plain function as a workload: python examples/tune_function.py"""

import zlib

import autotune

TEXT = b" ".join(b"%d" % (n * n) for n in range(50_000))


def compress(level, memory_level):
    """Takes the parameters as keywords, and returns a metric of its own. The tuner measures its seconds."""
    compressor = zlib.compressobj(level, memLevel=memory_level)
    return {"ratio": len(TEXT) / len(compressor.compress(TEXT) + compressor.flush())}


if __name__ == "__main__":
    result = autotune.tune(
        compress,
        {"level": {"low": 1, "high": 9}, "memory_level": [1, 5, 9]},
        defaults={"level": 6, "memory_level": 9},
        minimize="seconds",
        require="ratio > 2",
        trials=10,
    )
    print(result["best"]["parameters"])
