from hypothesis import given
from hypothesis import strategies as st

from tailgate_dashboard.charts.point_labels import Box, place_labels


@given(
    st.lists(
        st.tuples(st.integers(0, 470), st.integers(0, 330), st.text(min_size=1, max_size=30)),
        max_size=12,
    )
)
def test_labels_cover_neither_each_other_nor_any_point(points):
    spots = place_labels(points, Box(0, 0, 470, 330))
    boxes = [spot.box for spot in spots if spot]
    assert not any(a.meets(b) for n, a in enumerate(boxes) for b in boxes[:n])
    assert not any(
        box.meets(Box(x - 3, y - 3, x + 3, y + 3)) for box in boxes for x, y, _ in points
    )
    assert len(points) != 1 or boxes
