"""Whether a system has changed, when, and in which mode."""

from koopspace.monitor._baseline import Baseline
from koopspace.monitor._change_points import ChangePoints, change_points
from koopspace.monitor._track import Tracker, track
from koopspace.monitor._tracks import Tracks
from koopspace.monitor._verdict import Finding, Verdict

__all__ = [
    "Baseline",
    "ChangePoints",
    "Finding",
    "Tracker",
    "Tracks",
    "Verdict",
    "change_points",
    "track",
]
