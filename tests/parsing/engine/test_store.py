import hashlib

from parsing.engine import store


def test_cache_version_changes_cache_keys_but_not_stable_keys(monkeypatch):
    cache_key = store.make_cache_key("features", 1, "a")
    monkeypatch.setattr(store, "CACHE_VERSION", store.CACHE_VERSION + 1)
    assert store.make_cache_key("features", 1, "a") != cache_key
    digest = hashlib.sha256(b"(1, 'a')").hexdigest()
    assert store.make_stable_key("features", 1, "a") == f"features/{digest[:32]}"
