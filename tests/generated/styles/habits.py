"""Habits that change no answer. `value` opens `step`, and `step` follows the making of `info`."""

from generated.styles.snippet import Snippet

HABITS = {
    "none": Snippet(),
    "checks its action": Snippet(value="assert self.action_space.contains(action)"),
    "refuses a step after the end": Snippet(
        reset="self.done = False",
        value="if self.done:\n    raise RuntimeError('the episode is over; call reset')",
        step="self.done = terminated or truncated",
    ),
    "resets when it is built": Snippet(init="self.reset()"),
    "reports its step count": Snippet(
        reset="self.tally = 0", step="self.tally += 1\ninfo['steps'] = self.tally"
    ),
    "sums up at the end": Snippet(
        reset="self.tally = 0",
        step="""
            self.tally += 1
            if terminated or truncated:
                info["summary"] = {"length": self.tally}""",
    ),
    "times its steps": Snippet(
        value="began = time.perf_counter()", step="info['seconds'] = time.perf_counter() - began"
    ),
    "counts steps in its class": Snippet(
        step="Yard.all_steps = getattr(Yard, 'all_steps', 0) + 1",
    ),
}
