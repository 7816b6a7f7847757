import pytest

from specsense_blocks.units import format_seconds


@pytest.mark.parametrize(("seconds", "text"), [(0.9997, "1 s"), (0.9994, "999 ms"), (0.00099999, "1 ms"), (0, "0 s")])
def test_a_time_that_rounds_up_takes_the_next_prefix(seconds, text):
    assert format_seconds(seconds, 3) == text
