from workloads.relay.experiment.first_pass import FirstPassCache


def test_the_cache_forgets_the_stalest_record_at_its_cap():
    cache = FirstPassCache(cap_bytes=1000)
    for key in ("a", "b", "a", "c"):
        cache.record(key, 100)[0] += 1
    assert cache.bytes == 800
    assert cache.record("a", 150)[0] == 2
    assert cache.record("b", 100)[0] == 0
    assert cache.record("d", 251) is None
