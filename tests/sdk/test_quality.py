import contextvars

import pytest

import tailgate
from tailgate.testing import capture


def test_a_late_score_joins_the_named_trace_and_not_the_running_one():
    with capture() as spans:
        assert tailgate.trace_id() is None
        with tailgate.action("chat"), tailgate.step("small_model"):
            answered = tailgate.trace_id()
            tailgate.escalated()
        with tailgate.action("judge"):
            tailgate.score("fit", 0.5, trace_id=answered.upper())
            for wrong in (None, "", "0" * 32, "no id", -1, object()):
                tailgate.score("fit", 1, trace_id=wrong)
    late, chat = spans.one("tailgate.late_score"), spans.one("chat")
    assert (late.trace_id, late.duration_ms) == (chat.trace_id, 0)
    assert late.attributes == {"tailgate.score.fit": 0.5}
    assert chat.attributes["tailgate.escalated"] is True
    assert "tailgate.score.fit" not in spans.one("judge").attributes


def test_a_task_that_outlives_its_request_still_scores_it():
    with capture() as spans:
        with tailgate.action("chat"):
            task = contextvars.copy_context()
        task.run(tailgate.score, "fit", 0.5)
    assert spans.one("tailgate.late_score").trace_id == spans.one("chat").trace_id


def test_the_fixture_holds_a_test_to_a_floor(tailgate_budget):
    for _ in range(30):
        with tailgate.action("chat"):
            tailgate.score("fit", 0.7)
    tailgate_budget("chat", min_score={"fit": 0.5}, max_escalations="20%")
    with pytest.raises(AssertionError, match="chat fit score is below its floor"):
        tailgate_budget("chat", min_score={"fit": 0.9})
