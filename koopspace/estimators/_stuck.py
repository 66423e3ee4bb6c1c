"""What a fit does with the samples of a sensor that is clipped or frozen."""

from koopspace.data import Recording
from koopspace.errors import GlitchWarning
from koopspace.estimators._notices import report


def unstuck(recording: Recording, *, window: int = 0) -> Recording:
    """Without clipped or frozen samples, and with a warning; unless no `window` of rows is left."""
    kept = recording.unstuck()
    if not (count := kept.left_out - recording.left_out):
        return recording
    is_usable = max(map(len, kept.for_windows(window + 1).trials)) > window + 2
    report(
        f"{'left out' if is_usable else 'for lack of any whole window between them, kept'} "
        f"{count:,} samples that seem clipped at the highest or lowest value of a channel, or "
        "frozen as in padding or after a decay into the last digit: pass "
        "Recording(values, dt, keep_glitches=True) if they are real",
        GlitchWarning,
    )
    return kept if is_usable else recording
