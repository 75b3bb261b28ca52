import itertools
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agentguard.supervisor.frames import MAX_LINE, FrameError, FrameReader, frame

seeded = settings(derandomize=True, deadline=None, database=None)


@seeded
@given(
    sent=st.lists(st.tuples(st.text(), st.binary(max_size=200)), max_size=6),
    cuts=st.lists(st.integers(0, 1500), max_size=20),
)
def test_frames_split_at_any_byte_arrive_whole(sent, cuts):
    data = b"".join(frame({"event": name}, body) for name, body in sent)
    reader = FrameReader()
    received = [
        (event["event"], body)
        for start, end in itertools.pairwise([0, *sorted(cuts), 10**6])
        for event, body in reader.feed(data[start:end])
    ]
    assert received == sent


@seeded
@given(st.lists(st.binary() | st.sampled_from([b'{"event":"a","size":', b"3}\n", b"-1}\n", b"\n"])))
def test_noise_gives_well_formed_events_or_a_frame_error(parts):
    reader = FrameReader()
    with suppress(FrameError):
        for part in parts:
            for event, body in reader.feed(part):
                assert len(body) == event.get("size", 0)


@pytest.mark.parametrize(
    "noise",
    [b"x" * (MAX_LINE + 1), b'{"a":' * 100_000 + b"\n", b"[]\n"],
    ids=["long", "deep", "list"],
)
def test_what_is_not_an_event_is_refused(noise):
    with pytest.raises(FrameError):
        list(FrameReader().feed(noise))
