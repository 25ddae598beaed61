"""Scripted players of the real MiniGrid, so that parity tests reach more than the first room."""

from collections import deque

LEFT, RIGHT, FORWARD, PICKUP, DROP, TOGGLE, DONE = range(7)
HEADINGS = [(1, 0), (0, 1), (-1, 0), (0, -1)]


def route(env, wanted):
    """The shortest way to face a cell for which `wanted(object)` holds, or None."""
    start = (*map(int, env.agent_pos), int(env.agent_dir))
    routes, queue = {start: []}, deque([start])
    while queue:
        x, y, direction = pose = queue.popleft()
        ahead = (x + HEADINGS[direction][0], y + HEADINGS[direction][1])
        item = env.grid.get(*ahead)
        if wanted(item):
            return routes[pose]
        moves = {LEFT: (x, y, (direction - 1) % 4), RIGHT: (x, y, (direction + 1) % 4)}
        if item is None or (item.type == "door" and item.is_open):
            moves[FORWARD] = (*ahead, direction)
        for action, after in moves.items():
            if after not in routes:
                routes[after] = [*routes[pose], action]
                queue.append(after)
    return None


def of_type(*types):
    return lambda item: item is not None and item.type in types


def errand(env, options):
    """The actions of the first (wanted, last action) that can be reached."""
    for wanted, last in options:
        if (way := route(env, wanted)) is not None:
            return [*way, last]
    return [LEFT]


def winner(env, rng):
    def opens(item):
        if not of_type("door")(item) or item.is_open:
            return False
        return not item.is_locked or (env.carrying is not None and env.carrying.color == item.color)

    while True:
        options = [(of_type("goal"), FORWARD)]
        if env.carrying is None:
            options += [(of_type("ball"), PICKUP), (of_type("key"), PICKUP)]
        elif route(env, of_type("ball")) is not None:
            yield from (LEFT, LEFT)
            options += [(lambda item: item is None, DROP)]
        yield from errand(env, [*options, (opens, TOGGLE)])


def daredevil(env, rng):
    while True:
        yield from errand(env, [(of_type("lava"), FORWARD)])


def meddler(env, rng):
    """Walks up to things, uses them, undoes that, and then tries anything."""
    while True:
        for kind in rng.permutation(["door", "key", "ball", "box", "wall"]):
            if (way := route(env, of_type(kind))) is not None:
                break
        yield from way
        yield from [PICKUP, DROP, PICKUP, TOGGLE, TOGGLE, TOGGLE][rng.integers(2) * 3 :]
        yield from rng.choice(7, size=6, p=[0.05, 0.05, 0.2, 0.2, 0.15, 0.3, 0.05]).tolist()


def errand_runner(env, rng):
    """Goes to something and does one thing there, again and again, and so meets every ending."""
    while True:
        things = [item for item in env.grid.grid if item and item.type != "wall"]
        chosen = things[rng.integers(len(things))] if things else None
        yield from route(env, lambda item, chosen=chosen: item is chosen) or []
        if env.carrying is not None:
            yield from ([LEFT], [RIGHT], [])[rng.integers(3)]
            yield DROP
        else:
            yield int(rng.choice([PICKUP, PICKUP, TOGGLE, TOGGLE, DONE]))


def burglar(env, rng):
    """Clears doorways, opens boxes and unlocks doors until it can pick up the target."""

    def is_locked(colour):
        return any(
            item and item.type == "door" and item.is_locked and item.color == colour
            for item in env.grid.grid
        )

    def opens(item):
        held = env.carrying and env.carrying.type == "key" and env.carrying.color
        return (
            of_type("door")(item)
            and not item.is_open
            and (not item.is_locked or item.color == held)
        )

    while True:
        if route(env, opens) is not None:
            yield from errand(env, [(opens, TOGGLE)])
        elif env.carrying is not None:
            yield from rng.choice([LEFT, RIGHT, FORWARD], 6).tolist()
            yield from errand(env, [(lambda item: item is None, DROP)])
        else:
            balls = [item for item in env.grid.grid if of_type("ball")(item)]
            ball = balls[rng.integers(len(balls))] if balls else env.obj
            chores = [
                (lambda item: of_type("box")(item) and item.contains is not None, TOGGLE),
                (lambda item: of_type("key")(item) and is_locked(item.color), PICKUP),
                (lambda item, ball=ball: item is ball, PICKUP),
            ]
            rng.shuffle(chores)
            yield from errand(env, [(lambda item: item is env.obj, PICKUP), *chores])
