"""The bounded cache."""

from concurrent.futures import ThreadPoolExecutor

from lazytensor.runtime.caches import Cache


def test_the_entry_unused_for_longest_goes_first():
    cache = Cache(2)
    cache.put("a", 1)
    cache.put("b", 2)
    assert cache.get("a") == 1
    cache.put("c", 3)
    assert [cache.get(key) for key in "abc"] == [1, None, 3]


def test_weights_count_against_the_capacity():
    cache = Cache(10)
    for _ in range(3):
        cache.put("a", 1, 4)
    cache.put("b", 2, 6)
    assert len(cache) == 2
    cache.put("huge", 3, 50)
    assert (len(cache), cache.get("huge")) == (1, 3)


def test_threads_keep_it_within_its_bound():
    cache = Cache(16)

    def use(key):
        return cache.get(key % 40) or cache.put(key % 40, key % 40 + 1)

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(use, range(4000))) == [key % 40 + 1 for key in range(4000)]
    assert len(cache) == 16
