from hypothesis import given, settings
from hypothesis import strategies as st

from goldgate.workflows.causes.edits import PLAIN, File, by_line, edited, edits_between

LINES = st.lists(
    st.sampled_from([b"a\n", b"rule one\n", b"rule two\r\n", b"\n", b"\0\n"]), max_size=8
)
FILES = st.none() | st.builds(
    lambda lines, end: File(PLAIN, b"".join(lines) + end), LINES, st.sampled_from([b"", b"rule"])
)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(FILES, FILES)
def test_hunks_and_their_lines_lead_there_and_back(old, new):
    hunks = edits_between("file", old, new)
    lines = [line for hunk in hunks for line in by_line(hunk)]
    assert edited(old, hunks) == edited(old, lines) == new or not hunks
    assert edited(new, [hunk.reversed() for hunk in hunks]) == old or not hunks
    assert bool(hunks) == (old != new)
