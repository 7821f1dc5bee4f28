def test_unclear_gives_the_share_over_and_a_window_only_if_that_settles_it(cli, fill, budgets):
    budgets('[actions.chat]\np95 = "150ms"')
    fill(100, 29)
    fill(200, 1)
    alone = cli("check")
    assert (alone.code, "--since" in alone.err) == (3, False)
    assert "3.33% of requests were over 150 ms (95% interval" in " ".join(alone.out.split())
    fill(100, 300, release="v0", hours_ago=72)
    offered = " ".join(cli("check").err.split())
    assert "ok on 330 requests, which include earlier releases (v0)" in offered
    assert ("add --since 7d" in offered, cli("check", "--since", "7d").code) == (True, 0)
