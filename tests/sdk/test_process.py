"""How spans fare when processes start, fork, freeze and die."""

import signal
from pathlib import Path

import pytest

import tailgate
from tailgate import attributes as names


def test_without_init_spans_arrive_at_exit_and_only_the_first_request_is_cold(program, sink):
    result = program("""
        @tailgate.action
        def never_finished():
            yield "a"

        for name in "first", "second":
            with tailgate.action(name):
                pass
        stream = never_finished()
        next(stream)
        heavy = "duckdb polars streamlit numpy pydantic grpc google.protobuf opentelemetry.sdk"
        print([name for name in heavy.split() if name in sys.modules])
    """)
    assert [span.name for span in sink.spans if names.COLD_START in span.attributes] == ["first"]
    assert sink.one("never_finished").attributes[names.CANCELLED]
    assert sink.one("second").resource[names.SERVICE] == "app"
    assert (result.stdout, result.stderr) == ("[]\n", "")


@pytest.mark.parametrize("leave", ["os._exit(0)", "sys.exit(0)"])
def test_a_forked_worker_delivers_its_own_spans_once(program, sink, leave):
    program(f"""
        with tailgate.action("request"):
            with tailgate.step("buffered"):
                pass
            child = os.fork()
            with tailgate.step("parent" if child else "child"):
                pass
            if not child:
                {leave}
            os.waitpid(child, 0)
    """)
    assert sink.names() == ["buffered", "child", "parent", "request"]
    child, parent = sink.one("child"), sink.one("parent")
    assert child.proto.span_id != parent.proto.span_id
    assert child.proto.parent_span_id == sink.one("request").proto.span_id
    assert child.resource[names.INSTANCE] != parent.resource[names.INSTANCE]


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_multiprocessing_workers_deliver(program, sink, method):
    program(f"""
        import multiprocessing

        @tailgate.step
        def work(): ...

        if __name__ == "__main__":
            worker = multiprocessing.get_context("{method}").Process(target=work)
            worker.start()
            worker.join()
    """)
    assert sink.names() == ["work"]


def test_sigterm_delivers_and_still_kills(program, sink):
    source = """
        import signal, threading

        work = tailgate.step("work")(lambda: None)
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        os.kill(os.getpid(), signal.SIGTERM)
        time.sleep(40)
    """
    program(source, code=-signal.SIGTERM)
    assert sink.names() == ["work"]


def test_an_applications_sigterm_handler_stays_in_charge(program, sink):
    program("""
        import signal

        tailgate.init()
        previous = signal.signal(signal.SIGTERM, lambda *args: previous(*args))
        tailgate.init()
        signal.raise_signal(signal.SIGTERM)
        with tailgate.step("draining"):
            pass
    """)
    assert sink.names() == ["draining"]


def test_a_serverless_request_is_delivered_before_the_handler_returns(program, sink):
    source = """
        @tailgate.action
        def handler():
            with tailgate.step("work"):
                pass

        handler()
        os.kill(os.getpid(), 9)
    """
    program(source, code=-9, AWS_LAMBDA_FUNCTION_NAME="handler")
    assert sink.names() == ["handler", "work"]


@pytest.mark.parametrize("per_action", [False, True])
def test_a_collector_that_never_answers_cannot_hold_the_application(program, sink, per_action):
    sink.answering.clear()  # for longer than the program is given to finish
    source = f"""
        tailgate.init(flush_per_action={per_action})
        for _ in range(2000):
            with tailgate.action("request"):
                pass
    """
    result = program(source, OTEL_EXPORTER_OTLP_TIMEOUT="99")
    assert "2000 spans were not delivered" in result.stderr


def test_seeding_random_repeats_no_id_and_its_sequence_is_untouched(program, sink):
    for _ in range(2):
        program("""
            import random

            random.seed(0)
            with tailgate.action("request"):
                pass
            assert random.random() == random.Random(0).random()
        """)
    first, second = (span.proto for span in sink.spans)
    assert first.trace_id != second.trace_id
    assert first.span_id != second.span_id


def test_the_disabling_variable(program, sink):
    program("tailgate.step('work')(int)()", OTEL_SDK_DISABLED="TRUE")
    assert not sink.requests


def test_the_manual_covers_every_public_name():
    manual = (Path(__file__).parents[2] / "docs" / "sdk.md").read_text(encoding="utf-8")
    assert [name for name in tailgate.__all__ if name not in manual] == []
