"""The shipped contract test on a GPU. It stands apart from the CPU's, whose imports a GPU node may lack.

Selected CI's example needs PySCF, so its own tests run the contract on an FCIDUMP file.
"""

import pytest

import autotune


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["relay", "tensor_network"])
def test_a_kernel_keeps_the_contract_on_a_gpu(name):
    autotune.check_workload(name, device="gpu")
