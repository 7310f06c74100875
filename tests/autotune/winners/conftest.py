import gzip
from pathlib import Path

import pytest

MEMORY = """
workload = "relay"
problem = { code = "surface", distance = 3, noise = 0.01, shots = 256 }
parameters = { batch_size = [16, 32] }
"""
JOB = r"""
workload = "command"
parameters = { n = [1, 2, 3] }

[problem]
command = ["sh", "-c", "if [ $N = 3 ]; then echo refused $TOKEN >&2; exit 1; fi; echo '{\"cost\": '$N'}'"]
env = { TOKEN = "tok-5ecret-0123456789", N = "{n}" }

[objective]
minimize = "cost"
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("AUTOTUNE_DB", raising=False)


@pytest.fixture
def released(folder):
    """A database that release 0.1.0 wrote on two cores; never write it again. The fixture gives the cores' model.

    It holds the study MEMORY as "memory": as it is, with noise = 0.02, with legs = 0, and with shots = 128. It also
    holds the study JOB as "job".
    """
    Path("autotune.db").write_bytes(gzip.decompress(Path(__file__).with_name("format-1.db.gz").read_bytes()))
    Path("memory.toml").write_text(MEMORY)
    Path("job.toml").write_text(JOB)
    return "AMD EPYC"
