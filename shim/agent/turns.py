"""Finds the turns of a loop in the moves of those that take part in it."""

from __future__ import annotations


class Turns:
    """Counts turns when several actors move in each, such as a GAN's two optimizers.

    The first to move leads, and each of its moves is a turn. One that moves twice while the leader rests
    takes over, and its first move counts after all.
    """

    def __init__(self) -> None:
        self.leader: object = None
        self._followers: set[object] = set()

    def lead(self, actor: object) -> int:
        self.leader = actor
        self._followers.clear()
        return 1

    def move(self, actor: object) -> int:
        """The number of turns that this move completes."""
        if self.leader is None or actor == self.leader:
            return self.lead(actor)
        if actor in self._followers:
            return self.lead(actor) + 1
        self._followers.add(actor)
        return 0
