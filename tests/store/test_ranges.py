from hypothesis import given, settings
from hypothesis import strategies as st

from qecsweep.scheduling.ranges import RangeSet


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.booleans(), st.integers(0, 20), st.integers(1, 6))))
def test_a_range_set_behaves_as_a_set_of_integers(steps):
    ranges, members = RangeSet(), set()
    for claim, offset, shots in steps:
        asked = set(range(offset, offset + shots))
        assert ranges.overlaps(offset, shots) == bool(asked & members)
        assert ranges.covers(offset, shots) == (asked <= members)
        if claim:
            start, size = ranges.lowest_free(), min(shots, ranges.gap_size())
            ranges.add(start, size)
            assert start == min(set(range(len(members) + 1)) - members)
            assert members.isdisjoint(range(start, start + size))
            assert size == shots or (size < shots and start + size in members)
            members |= set(range(start, start + size))
        elif asked <= members:
            ranges.remove(offset, shots)
            members -= asked
        elif not asked & members:
            ranges.add(offset, shots)
            members |= asked
