"""The self-modifying learners on one core, beside the same code uncompiled. About five minutes."""

import os
import resource

from harness import Work, keep_to_one_core, measure

CASES = [
    *(("2b", variant, 5 * 10**8) for variant in ("curious", "plain", "random")),
    *(("key-door", variant, 10**8) for variant in ("learning", "random")),
    ("key-door", "q-lambda", 2 * 10**7),
]
UNCOMPILED_SHARE = 2000
LONGEST = 4 * 10**9


def living(experiment: str, variant: str, steps: int) -> Work:
    import numpy as np

    from rewardlab.explorer.lives import new_life

    np.seterr(over="ignore")  # uncompiled, the random stream would warn of each wrap-around
    new_life(experiment, variant, 1).advance(1)

    def work() -> dict:
        peaks = {}

        def note(time: int) -> None:
            peaks[4 * (time - 1) // steps] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss

        new_life(experiment, variant, 1).live(steps, note)
        return {"megabytes": [round(peak / 1024) for peak in peaks.values()]}

    return work


def main() -> None:
    keep_to_one_core()
    for experiment, variant, steps in CASES:
        os.environ["NUMBA_DISABLE_JIT"] = "1"
        slow = measure("explorers:living", experiment, variant, steps // UNCOMPILED_SHARE)
        del os.environ["NUMBA_DISABLE_JIT"]
        fast = measure("explorers:living", experiment, variant, steps)
        ratio = slow["seconds"] * UNCOMPILED_SHARE / fast["seconds"]
        print(
            f"{experiment} {variant}: {steps / fast['seconds'] / 1e6:.1f} million a second, "
            f"{ratio:.0f} times the uncompiled; start-up {fast['start_up']:.1f} s",
            flush=True,
        )
    whole = measure("explorers:living", "2b", "curious", LONGEST)
    print(
        f"{LONGEST:,} steps: {LONGEST / whole['seconds'] / 1e6:.1f} million a second; "
        f"peak megabytes by quarter {whole['megabytes']}"
    )


if __name__ == "__main__":
    main()
