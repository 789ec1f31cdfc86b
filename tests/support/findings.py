"""Picks findings out of a JSON report."""


def held_by(report, word):
    """The one gating finding with this word on its path."""
    gating = [finding for finding in report["findings"] if finding["gating"]]
    chosen = [finding for finding in gating if word in finding["holder"]["path"]]
    assert len(chosen) == 1, [finding["holder"] for finding in gating]
    return chosen[0]
