from tailgate_sql.store import block_cache


def test_cached_blocks_are_shed_but_not_under_a_query_and_the_limit_returns(store):
    def cached():
        usage = "SELECT memory_usage_bytes FROM duckdb_memory() WHERE tag = 'BASE_TABLE'"
        return store.execute(usage).item()

    def limit():
        return store.execute("SELECT current_setting('memory_limit')").item()

    store.execute("CREATE TABLE filler AS SELECT hash(range) AS n FROM range(7_000_000)")
    store.execute("CHECKPOINT")
    total, full, usual = store.execute("SELECT bit_xor(n) FROM filler").item(), cached(), limit()
    with store.client.cursor():
        block_cache.evict(store)
    assert cached() == full
    block_cache.evict(store)
    assert cached() < full / 2
    assert limit() == usual
    assert store.execute("SELECT bit_xor(n) FROM filler").item() == total
