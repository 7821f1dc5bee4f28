"""The SDK in a process whose threads gevent has made greenlets."""

import signal

import pytest


@pytest.mark.parametrize("profile", ["0", "1"])
def test_gevent_may_patch_after_the_import(program, sink, profile):
    source = """
        @tailgate.step("search", budget="1ms")
        def search():
            time.sleep(0.05)

        tailgate.init()
        import gevent.monkey
        gevent.monkey.patch_all()
        with tailgate.action("request"):
            gevent.spawn(tailgate.carry(search)).join()
    """
    program(source, TAILGATE_PROFILE=profile)
    assert sink.one("search").proto.parent_span_id == sink.one("request").proto.span_id


def test_gevent_may_patch_in_a_worker_whose_parent_has_exported(program, sink):
    program("""
        tailgate.action("in parent")(int)()
        tailgate.flush(30)
        if not os.fork():
            import gevent.monkey
            gevent.monkey.patch_all()
            tailgate.action("in worker")(int)()
            sys.exit()
        os.wait()
    """)
    assert sink.names() == ["in parent", "in worker"]


def test_the_parents_export_greenlet_does_not_go_on_in_a_worker(program, sink):
    sink.delay_s = 0.05
    source = """
        import gevent.monkey
        gevent.monkey.patch_all()
        tailgate.action("in parent")(int)()
        tailgate.flush(30)
        if not os.fork():
            for _ in range(100):
                tailgate.action("in worker")(time.sleep)(0.005)
            sys.exit()
        os.wait()
    """
    assert program(source, OTEL_BSP_SCHEDULE_DELAY="20").stderr == ""
    assert sink.names() == ["in parent", *["in worker"] * 100]


def test_sigterm_delivers_while_every_greenlet_is_waiting(program, sink):
    source = """
        import gevent.monkey
        gevent.monkey.patch_all()
        tailgate.action("request")(int)()
        os.system(f"(sleep 0.3; kill {os.getpid()}) &")
        time.sleep(40)
    """
    program(source, code=-signal.SIGTERM)
    assert sink.names() == ["request"]
