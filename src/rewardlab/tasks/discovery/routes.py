"""Plans routes over known transitions to the states that still have something to try."""

import heapq
import math
from typing import Any, NamedTuple

from rewardlab.tasks.discovery.forks import Script, Times

RESET = -1  # in place of an action
_NEARBY = 8  # states that are searched for a short route, beyond the length of one from a reset


class Link(NamedTuple):
    """One outcome of a step or a reset."""

    action: int
    script: Script  # which repeats it
    draws: Script  # the same without the forks by time
    times: Times  # at which it goes this way
    probability: float
    target: int  # negative if the episode cannot go on
    row: bytes
    is_truncated: bool = False  # by the environment, at whatever time


class Routes:
    """A state's depth is the length of the shortest known route to it, or at times a longer one."""

    def __init__(self) -> None:
        self.starts: list[Link] = []
        self.links: list[list[Link]] = []
        self.untried: list[list[Any]] = []
        self.depths: list[float] = []
        self._parents: list[Any] = []  # each the state before, and the link from it
        self._shallowest: list[tuple[float, int]] = []  # a heap, with entries that are outdated
        self._num_links = self._travelled = 0

    def add_state(self, untried: list[Any]) -> int:
        self.links.append([])
        self.untried.append(untried)
        self.depths.append(math.inf)
        self._parents.append(None)
        return len(self.links) - 1

    def add_link(self, source: int, link: Link) -> None:
        (self.starts if link.action == RESET else self.links[source]).append(link)
        self._num_links += 1
        self._relax(source, link)

    def _relax(self, source: int, link: Link) -> bool:
        depth, target = 0 if link.action == RESET else self.depths[source] + 1, link.target
        if target < 0 or depth >= self.depths[target]:
            return False
        self.depths[target], self._parents[target] = depth, (source, link)
        if self.untried[target]:
            heapq.heappush(self._shallowest, (depth, target))
        return True

    def find_depths(self) -> None:
        """Make every depth exact, by a breadth-first search."""
        self.depths, self._shallowest, self._travelled = [math.inf] * len(self.links), [], 0
        reached = [link.target for link in self.starts if self._relax(RESET, link)]
        for state in reached:  # which grows
            reached += [link.target for link in self.links[state] if self._relax(state, link)]

    def least_depth(self) -> float:
        """Return the depth of the shallowest state with something to try."""
        heap = self._shallowest
        while heap and not self.untried[heap[0][1]]:
            heapq.heappop(heap)
        return heap[0][0] if heap else math.inf

    def to(self, state: int) -> list[Link]:
        """Return a route that begins with a reset."""
        route: list[Link] = []
        while not route or route[-1].action != RESET:
            state, link = self._parents[state]
            route.append(link)
        return route[::-1]

    def onwards(self, here: int, reach: float, time_left: float = math.inf) -> list[Link] | None:
        """Return a route to a state of less depth than `reach` with something to try, if any.

        `here` is negative if the route must begin with a reset.
        """
        if here >= 0 and time_left > 0 and self.untried[here] and self.depths[here] < reach:
            return []
        # Its cost is then no more than that of the steps since the last search.
        if self.least_depth() >= reach or self._travelled > self._num_links + 1000:
            self.find_depths()
        if (depth := self.least_depth()) >= reach:
            return None
        route = self._nearby(here, reach, time_left, _NEARBY + depth) if here >= 0 else None
        route = route or self.to(self._shallowest[0][1])
        self._travelled += len(route)
        return route

    def _nearby(self, here: int, reach: float, time_left: float, most: float) -> list[Link] | None:
        came_from: dict[int, Any] = {here: None}
        waiting = [(here, 1)]
        for state, length in waiting:  # which grows
            if len(waiting) > most or length >= time_left:
                break
            for link in self.links[state]:
                if (target := link.target) < 0 or target in came_from:
                    continue
                came_from[target] = state, link
                if self.untried[target] and self.depths[target] < reach:
                    route = []
                    while target != here:
                        target, link = came_from[target]
                        route.append(link)
                    return route[::-1]
                waiting.append((target, length + 1))
        return None

    def longest(self) -> float:
        """Return the most steps that an episode can take, which is infinite if there is a cycle."""
        entries = [0] * len(self.links)
        for links in self.links:
            for link in links:
                if link.target >= 0:
                    entries[link.target] += 1
        ready, lengths = [s for s, count in enumerate(entries) if not count], [1] * len(entries)
        for state in ready:  # which grows
            for target in (link.target for link in self.links[state] if link.target >= 0):
                lengths[target] = max(lengths[target], lengths[state] + 1)
                entries[target] -= 1
                if not entries[target]:
                    ready.append(target)
        return max(lengths) if len(ready) == len(entries) else math.inf
