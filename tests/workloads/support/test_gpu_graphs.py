import gc
from unittest import mock

import pytest

torch = pytest.importorskip("torch")


def test_work_runs_once_plainly_and_is_then_captured_beside_the_default_stream(monkeypatch):
    """CUDA refuses to capture the default stream, and a capture that is left open breaks every later call."""
    from workloads.support.gpu_graphs import Replayed, capture

    cuda, device = mock.MagicMock(), torch.device("cuda:0")
    monkeypatch.setattr("torch.cuda", cuda)
    replayed = Replayed(cuda.work, device)
    for _ in range(3):
        replayed()
    names = [name.rpartition(".")[2] for name, *_ in cuda.mock_calls]
    calls = [name for name in names if name not in ("CUDAGraph", "Stream", "stream", "__bool__")]
    assert calls == ["work", "__enter__", "capture_begin", "work", "capture_end", "__exit__", "replay", "replay"]
    cuda.stream.assert_called_once_with(cuda.Stream.return_value)
    with pytest.raises(ZeroDivisionError):
        capture(lambda: 1 / 0, device)
    assert cuda.CUDAGraph.return_value.capture_end.call_count == 2


@pytest.mark.parametrize("was_enabled", [True, False])
def test_no_garbage_is_collected_in_a_capture(monkeypatch, request, was_enabled):
    """Destroying an earlier graph, or unloading a kernel, is not permitted while a stream is capturing."""
    from workloads.support.gpu_graphs import capture

    cuda, collecting = mock.MagicMock(), []
    monkeypatch.setattr("torch.cuda", cuda)
    graph = cuda.CUDAGraph.return_value
    graph.capture_begin = graph.capture_end = lambda **_: collecting.append(gc.isenabled())
    request.addfinalizer(gc.enable)
    if not was_enabled:
        gc.disable()
    with pytest.raises(ZeroDivisionError):
        capture(lambda: 1 / 0, torch.device("cuda:0"))
    assert collecting == [False, False] and gc.isenabled() == was_enabled
