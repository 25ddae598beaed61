"""Ways to count steps. `value` tells whether the episode has used up its `LIMIT`."""

from generated.styles.snippet import Snippet

_UP = Snippet(reset="self.steps = 0", step="self.steps += 1", value="self.steps >= LIMIT")

COUNTERS = {
    "none": Snippet(),
    "up": _UP,
    "up to equality": _UP._replace(value="self.steps == LIMIT"),
    "down": Snippet(reset="self.left = LIMIT", step="self.left -= 1", value="self.left <= 0"),
    "seconds": Snippet(
        reset="self.time = 0.0", step="self.time += 0.25", value="self.time >= LIMIT * 0.25"
    ),
    "nested": Snippet(
        top="""
            class Clock:
                def __init__(self):
                    self.now = 0

                def tick(self):
                    self.now += 1""",
        reset="self.clock = Clock()",
        step="self.clock.tick()",
        value="self.clock.now >= LIMIT",
    ),
    "statistics": Snippet(
        reset="self.stats = {'steps': 0, 'pickups': 0}",
        step="self.stats['steps'] += 1\nself.stats['pickups'] += picked",
        value="self.stats['steps'] >= LIMIT",
    ),
    "lifetime totals": _UP._replace(
        init="self.episodes = self.total_steps = 0",
        reset="self.episodes += 1\nself.steps = 0",
        step="self.total_steps += 1\nself.steps += 1",
    ),
    "history": Snippet(
        reset="self.history = []",
        step="self.history.append((action, x))",
        value="len(self.history) >= LIMIT",
    ),
    "running score": _UP._replace(
        reset="self.steps, self.score = 0, 0.0", step="self.steps += 1\nself.score += reward"
    ),
}
