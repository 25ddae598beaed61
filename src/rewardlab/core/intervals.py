"""Confidence intervals that several packages share."""

import math


def wilson_interval(share: float, size: float, z: float) -> tuple[float, float]:
    """Return Wilson's interval for a share of `size` trials, at `z` standard errors."""
    weight = z**2 / size
    centre = (share + weight / 2) / (1 + weight)
    radius = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return centre - radius, centre + radius
