"""Formats the numbers in an audit's sentences."""

Ranges = list[tuple[float, float]]


def figure(value: float, digits: int = 4) -> str:
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e12 else f"{value + 0.0:.{digits}g}"


def figure_unlike(value: float, other: float) -> str:
    """Format a value with as many digits as it takes to tell it from another."""
    digits = next((n for n in range(4, 17) if figure(value, n) != figure(other, n)), 17)
    return figure(value, digits)


def share(chance: float) -> str:
    """Format a chance as a percentage, which is 0% or 100% only if it is exactly that."""
    text = f"{100 * chance + 0.0:.3g}"
    return "over 99.9%" if text == "100" and chance < 1 - 1e-9 else f"{text}%"


def counted(number: float, unit: str) -> str:
    return f"{figure(number)} {unit}{'' if number == 1 else 's'}"


def ranges_in_words(name: str, ranges: Ranges, span: tuple[float, float]) -> str:
    """Describe the aligned ranges of a scanned parameter.

    An end of the scanned span is itself aligned, and is no edge: it gets <= in place of <.
    """

    def words(low: float, high: float) -> str:
        if low == high:
            return f"{name} = {low:.5g}"
        above, below = ("<=" if end in span else "<" for end in (low, high))
        return f"{low:.5g} {above} {name} {below} {high:.5g}"

    if not ranges:
        return f"aligned for no {name} from {span[0]:g} to {span[1]:g}"
    return "aligned for " + " and for ".join(words(*each) for each in ranges)
