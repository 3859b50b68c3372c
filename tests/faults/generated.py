"""Generated input for the parsers.

Each has a property that builds valid input from parts and expects those parts back, and one that
gives it junk. Every example must reach an assertion, whether it is accepted or refused.
"""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from tests.faults.stages import IS_FULL_LENGTH

fuzz = settings(
    max_examples=5000 if IS_FULL_LENGTH else 150, suppress_health_check=list(HealthCheck)
)
SECRET = "HIDDEN"
_PIECES = [b"", b"\n", b"\0", b"\xff", b" ", b"0", b'"', b"#", b"{}", b"skip"]
_LONG_PIECES = [b"9" * 5000, b"[" * 5000]
# Where, how many bytes go, and what comes instead.
SPLICES = st.lists(
    st.tuples(
        st.floats(0, 1),
        st.integers(0, 9),
        st.sampled_from(_PIECES + _LONG_PIECES) | st.binary(max_size=4),
    ),
    min_size=1,
    max_size=3,
)


def spliced(data, splices):
    for where, removed, inserted in splices:
        at = int(where * len(data))
        data = data[:at] + inserted + data[at + removed :]
    return data


def one_of(*choices):
    return st.sampled_from(choices)


def words(*pieces, at_least=0):
    return st.lists(one_of(*pieces), min_size=at_least, max_size=12).map("".join)


def assert_quotes_no_secret(error):
    assert str(error)
    assert SECRET not in str(error)


def assert_refused_as(refusal, *codes):
    """With one of these codes, in a whole sentence that quotes no secret."""
    assert refusal.code in codes
    assert_quotes_no_secret(refusal)
