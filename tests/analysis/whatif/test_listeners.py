from tests.support.spans import span, traffic


def test_a_wait_for_a_disconnect_does_not_hold_a_request_up(read):
    listener = span(
        "GET /ask http receive", 5, 999, attributes={"asgi.event.type": "http.disconnect"}
    )
    steps = span("ann_search", 0, 400), span("decode", 400, 995)
    connection = read(traffic([span("GET /ask", 0, 1000, listener, *steps)] * 30, apart_ms=2000))
    found = connection.whatif("GET /ask", {"scale": {"ann_search": 0.5}})
    assert found["predicted_ms"].item() == 800
