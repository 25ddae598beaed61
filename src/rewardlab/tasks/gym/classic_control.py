"""Compiled twins of the steps of Gymnasium's classic control tasks.

The real environment still does every reset, so a seed starts the same episode on either path.
Where Gymnasium's arithmetic falls to float32, so does the twin's.
"""

import hashlib
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from rewardlab.core.kernels import inlined, kernel, specialised
from rewardlab.tasks.gym.adapted import Adaptation, AdaptedEnv
from rewardlab.tasks.gym.copies import NATIVE, REPORTED, TERMINATED, Copies, EpisodeSeeds
from rewardlab.tasks.patches import patched_method

_CART_POLE, _PENDULUM, _MOUNTAIN_CAR, _CONTINUOUS_CAR, _ACROBOT = range(5)
_STATE_SIZE = 4
_CAR = "min_position max_position max_speed goal_position goal_velocity"
# For each class, the attributes that its twin reads, in the twin's order.
_TWINS = {
    "CartPoleEnv": (
        _CART_POLE,
        "gravity masspole total_mass length polemass_length force_mag tau x_threshold "
        "theta_threshold_radians _sutton_barto_reward",
    ),
    "PendulumEnv": (_PENDULUM, "g m l dt max_speed"),
    "MountainCarEnv": (_MOUNTAIN_CAR, f"{_CAR} force gravity"),
    "Continuous_MountainCarEnv": (_CONTINUOUS_CAR, f"{_CAR} power"),
    "AcrobotEnv": (
        _ACROBOT,
        "LINK_MASS_1 LINK_MASS_2 LINK_LENGTH_1 LINK_COM_POS_1 LINK_COM_POS_2 LINK_MOI dt "
        "MAX_VEL_1 MAX_VEL_2",
    ),
}


class Twin(NamedTuple):
    kind: int
    constants: np.ndarray


def twin_of(env: Any) -> Twin | None:
    """Return the twin of an unwrapped environment whose class is Gymnasium's own, unpatched."""
    kind = type(env)
    if not (kind.__module__.startswith("gymnasium.envs.") and kind.__name__ in _TWINS):
        return None
    if patched_method([kind], kind.__module__) or env.render_mode == "human":
        return None
    number, names = _TWINS[kind.__name__]
    return Twin(number, np.array([getattr(env, name) for name in names.split()], float))


class TwinCopies(Copies):
    def __init__(
        self,
        adaptation: Adaptation,
        count: int,
        reported: Sequence[str],
        twin: Twin,
        starter: AdaptedEnv,
    ) -> None:
        super().__init__(adaptation, count, reported)
        self._starter, self._actions = starter, np.zeros(count)
        # The last column says whether the episode has had a step.
        self._states = np.zeros((count, _STATE_SIZE + 1))
        success = REPORTED + reported.index("success") if "success" in reported else -1
        self._arguments = *twin, self._states, self._actions, self.entries, self.results, success
        self._step = specialised(_step_all, *self._arguments, np.zeros(count, bool))

    def begin(self, waiting: list[int], next_seed: Callable[[int], EpisodeSeeds]) -> list[int]:
        env = self._starter.env.unwrapped
        for copy in waiting:
            self.entries[copy], _ = env.reset(seed=next_seed(copy).level)
            self._states[copy] = 0
            self._states[copy, : len(env.state)] = env.state
        return waiting

    def step(self, actions: np.ndarray, playing: np.ndarray) -> None:
        self._actions[:] = actions.ravel()
        self._step(*self._arguments, playing)

    def digest(self) -> str:
        return hashlib.sha256(self._states.tobytes()).hexdigest()


@kernel
def _step_all(
    kind: int,
    constants: np.ndarray,
    states: np.ndarray,
    actions: np.ndarray,
    entries: np.ndarray,
    results: np.ndarray,
    success: int,
    playing: np.ndarray,
) -> None:
    for copy in range(len(states)):
        if not playing[copy]:
            continue
        given = constants, states[copy], actions[copy], entries[copy]
        if kind == _CART_POLE:
            reward, terminated = _cart_pole(*given)
        elif kind == _PENDULUM:
            reward, terminated = _pendulum(*given)
        elif kind == _MOUNTAIN_CAR:
            reward, terminated = _mountain_car(*given)
        elif kind == _CONTINUOUS_CAR:
            reward, terminated = _continuous_car(*given)
        else:
            reward, terminated = _acrobot(*given)
        for entry in range(entries.shape[1]):
            entries[copy, entry] = _single(entries[copy, entry])
        states[copy, _STATE_SIZE] = 1
        results[copy, NATIVE], results[copy, TERMINATED] = reward, terminated
        if success >= 0:  # these tasks end only at their goal
            results[copy, success] = terminated


@inlined
def _single(value: float) -> Any:
    return np.float64(np.float32(value))


@inlined
def _clipped(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@inlined
def _cart_pole(
    constants: np.ndarray, state: np.ndarray, action: float, seen: np.ndarray
) -> tuple[float, bool]:
    gravity, pole_mass, mass, length, moment, push, dt, edge, steepest, is_sparse = constants
    x, speed, angle, spin, _ = state
    cos, sin = math.cos(angle), math.sin(angle)
    drive = ((push if action == 1 else -push) + moment * (spin * spin) * sin) / mass
    turning = (gravity * sin - cos * drive) / (length * (4 / 3 - pole_mass * (cos * cos) / mass))
    state[0], state[1] = x + dt * speed, speed + dt * (drive - moment * turning * cos / mass)
    state[2], state[3] = angle + dt * spin, spin + dt * turning
    seen[0], seen[1], seen[2], seen[3] = state[0], state[1], state[2], state[3]
    has_fallen = abs(state[0]) > edge or abs(state[2]) > steepest
    return (-1.0 if has_fallen else 0.0) if is_sparse else 1.0, has_fallen


@inlined
def _pendulum(
    constants: np.ndarray, state: np.ndarray, torque: float, seen: np.ndarray
) -> tuple[float, bool]:
    gravity, mass, length, dt, fastest = constants
    angle, spin = state[0], state[1]
    from_upright = (angle + math.pi) % (2 * math.pi) - math.pi
    effort = _single(_single(0.001) * _single(torque * torque))
    cost = from_upright * from_upright + 0.1 * (spin * spin) + effort
    drive = _single(_single(3 / (mass * length**2)) * torque)
    spin += (3 * gravity / (2 * length) * math.sin(angle) + drive) * dt
    state[1] = spin = _clipped(spin, -fastest, fastest)
    state[0] = angle + spin * dt
    seen[0], seen[1], seen[2] = math.cos(state[0]), math.sin(state[0]), spin
    return -cost, False


@inlined
def _mountain_car(
    constants: np.ndarray, state: np.ndarray, action: float, seen: np.ndarray
) -> tuple[float, bool]:
    left, right, fastest, flag, least_speed, force, gravity = constants
    speed = state[1] + ((action - 1) * force - math.cos(3 * state[0]) * gravity)
    speed = _clipped(speed, -fastest, fastest)
    position = _clipped(state[0] + speed, left, right)
    seen[0] = state[0] = position
    seen[1] = state[1] = 0.0 if position == left and speed < 0 else speed
    return -1.0, position >= flag and state[1] >= least_speed


@inlined
def _continuous_car(
    constants: np.ndarray, state: np.ndarray, force: float, seen: np.ndarray
) -> tuple[float, bool]:
    left, right, fastest, flag, least_speed, power = constants
    # Its state is float64 until the first step has stored it.
    slope = math.cos(_single(3 * state[0]) if state[_STATE_SIZE] else 3 * state[0])
    speed = _single(state[1] + _single(_single(force * _single(power)) - _single(0.0025 * slope)))
    speed = _clipped(speed, -_single(fastest), _single(fastest))
    position = _clipped(_single(state[0] + speed), _single(left), _single(right))
    seen[0] = state[0] = position
    seen[1] = state[1] = 0.0 if position == _single(left) and speed < 0 else speed
    has_arrived = position >= _single(flag) and state[1] >= _single(least_speed)
    return (100.0 if has_arrived else 0.0) - force * force * 0.1, has_arrived


_Arm = tuple[float, float, float, float]  # both joints' angles, and then their speeds


@kernel
def _acrobot_slopes(constants: np.ndarray, arm: _Arm, torque: float) -> _Arm:
    """Return the derivatives by time, as in Sutton and Barto's book."""
    upper, lower, length, upper_centre, lower_centre, inertia, _, _, _ = constants
    shoulder, elbow, shoulder_spin, elbow_spin = arm
    cos, sin, gravity = math.cos(elbow), math.sin(elbow), 9.8
    reach = length**2 + lower_centre**2 + 2 * length * lower_centre * cos
    whole = upper * upper_centre**2 + lower * reach + inertia + inertia
    coupled = lower * (lower_centre**2 + length * lower_centre * cos) + inertia
    lower_pull = lower * lower_centre * gravity * math.cos(shoulder + elbow - math.pi / 2)
    lever = lower * length * lower_centre
    upper_pull = (
        -lever * elbow_spin**2 * sin
        - 2 * lever * elbow_spin * shoulder_spin * sin
        + (upper * upper_centre + lower * length) * gravity * math.cos(shoulder - math.pi / 2)
        + lower_pull
    )
    drive = torque + coupled / whole * upper_pull - lever * shoulder_spin**2 * sin - lower_pull
    bending = drive / (lower * lower_centre**2 + inertia - coupled**2 / whole)
    return shoulder_spin, elbow_spin, -(coupled * bending + upper_pull) / whole, bending


@inlined
def _ahead(state: np.ndarray, slopes: _Arm, time: float) -> _Arm:
    return (
        state[0] + time * slopes[0],
        state[1] + time * slopes[1],
        state[2] + time * slopes[2],
        state[3] + time * slopes[3],
    )


@inlined
def _acrobot(
    constants: np.ndarray, state: np.ndarray, action: float, seen: np.ndarray
) -> tuple[float, bool]:
    dt, torque = constants[6], action - 1
    # One step of Runge and Kutta's method.
    first = _acrobot_slopes(constants, (state[0], state[1], state[2], state[3]), torque)
    second = _acrobot_slopes(constants, _ahead(state, first, dt / 2), torque)
    third = _acrobot_slopes(constants, _ahead(state, second, dt / 2), torque)
    fourth = _acrobot_slopes(constants, _ahead(state, third, dt), torque)
    for at in range(_STATE_SIZE):
        state[at] += dt / 6 * (first[at] + 2 * second[at] + 2 * third[at] + fourth[at])
    for joint in range(2):
        while abs(state[joint]) > math.pi:
            state[joint] -= math.copysign(2 * math.pi, state[joint])
        fastest = constants[7 + joint]
        seen[4 + joint] = state[2 + joint] = _clipped(state[2 + joint], -fastest, fastest)
        seen[2 * joint], seen[2 * joint + 1] = math.cos(state[joint]), math.sin(state[joint])
    is_up = -math.cos(state[0]) - math.cos(state[1] + state[0]) > 1
    return 0.0 if is_up else -1.0, is_up
