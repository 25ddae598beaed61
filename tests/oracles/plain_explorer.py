"""The explorer once more, written for the reader and not for speed, to be stepped beside it."""

import math
from itertools import accumulate

NAMES = """Jmpl Jmpeq Add Sub Mul Div Mov Init MoveAgent SetDirection Bet GetLeft GetRight
EnableSSALeft EnableSSARight IncProbLeft IncProbRight DecProbLeft DecProbRight MoveDistLeft
MoveDistRight IncProbBoth DecProbBoth SSAandCopy""".split()  # noqa: SIM905
ARGUMENTS = dict(Jmpl=6, Jmpeq=6, Add=6, Sub=6, Mul=6, Div=6, Mov=4, Init=4, MoveAgent=0)  # noqa: C408
ARGUMENTS |= {"SetDirection": 1, "Bet": 4, "Get": 3, "EnableSSA": 1, "IncProb": 3, "DecProb": 3}
ARGUMENTS |= {"MoveDist": 4, "SSAandCopy": 1}


def stem(name):
    return name.removesuffix("Left").removesuffix("Right").removesuffix("Both")


def mirrored(name):
    return stem(name) + {"Left": "Right", "Right": "Left"}.get(
        name[len(stem(name)) :], name[len(stem(name)) :]
    )


def is_solid(x, y, is_open):
    if 0 <= x <= 1000 and 0 <= y <= 1000:
        return False
    in_entrance, in_small_room = (
        800 <= x <= 850 and 1000 < y <= 1030,
        600 <= x <= 1000 and 1030 <= y <= 1300,
    )
    return not (is_open and (in_entrance or in_small_room))


class Module:
    def __init__(self):
        self.columns = [[1 / 24] * 24 for _ in range(576)]
        self.blocks, self.is_blocked, self.surprise = [], False, 0


class PlainExplorer:
    def __init__(self, uniform, variant, is_open):
        self.uniform, self.is_open = uniform, is_open
        self.disabled = {"curious": [], "plain": ["Bet"], "random": ["Bet", *NAMES[13:]]}[variant]
        self.modules = {"Left": Module(), "Right": Module()}
        self.storage, self.pointer, self.time, self.external = [0] * 576, 0, 0, 0
        self.x, self.y, self.heading = 50.0, 50.0, 0

    def draw(self, weights, total=None):
        self.time += 1
        sums = list(accumulate(weights))
        luck = self.uniform() * (total or sums[-1])
        return next(value for value, bound in enumerate(sums) if luck < bound)

    def joint(self, offset):
        left, right = (each.columns[self.pointer + offset] for each in self.modules.values())
        if offset == 0:
            left = [left[NAMES.index(mirrored(name))] for name in NAMES]
        return self.draw([one * other for one, other in zip(left, right, strict=True)])

    def cycle(self):
        name = NAMES[self.joint(0)]
        arguments = [self.joint(1 + at) for at in range(ARGUMENTS[stem(name)])]
        self.inputs, self.target = {8: 0}, None
        if name not in self.disabled:
            self.execute(stem(name), name[len(stem(name)) :], arguments + [0] * 6)
        if any(self.storage[cell] != value for cell, value in self.inputs.items()):
            self.storage[9:90] = self.storage[:81]
        for cell, value in self.inputs.items():
            self.storage[cell] = value
        if self.target is None:
            self.target = self.joint(7) * 24 + self.joint(8)
        self.pointer = self.target // 9 * 9

    def execute(self, name, side, arguments):
        S, x1, y1 = self.storage, arguments[0], arguments[2]
        x, y, z = (24 * arguments[at] + arguments[at + 1] for at in (0, 2, 4))
        match name:
            case "Jmpl" | "Jmpeq":
                self.target = z if (S[x] < S[y] if name == "Jmpl" else S[x] == S[y]) else None
            case "Add" | "Sub" | "Mul":
                result = {"Add": S[x] + S[y], "Sub": S[x] - S[y], "Mul": S[x] * S[y]}[name]
                S[z] = int(math.fmod(result, 100_000))
            case "Div" if S[y]:
                S[z] = int(math.fmod(math.trunc(S[x] / S[y]), 100_000))
            case "Mov" | "Init":
                S[y] = S[x] if name == "Mov" else x
            case "MoveAgent":
                self.move()
                self.sense()
            case "SetDirection":
                self.heading = x1
                self.sense()
            case "Bet":
                own = (each.columns[self.pointer + 5] for each in self.modules.values())
                c, d = (1 if self.draw(column, 1) > 12 else -1 for column in own)
                if c != d:
                    won = c if S[x] == S[y] else -c
                    self.modules["Left"].surprise += won
                    self.modules["Right"].surprise -= won
                    self.inputs[7] = c
            case "Get":
                S[x] = math.floor(100_000 * self.modules[side].columns[x][y1] + 0.5)
            case "EnableSSA" if x1 < 10:
                self.modules[side].is_blocked = False
            case "IncProb" | "DecProb" | "MoveDist":
                for module in self.in_random_order() if side == "Both" else [self.modules[side]]:
                    self.evaluate(module)
                    self.modify(module, x, self.changed(module, name, x, y, y1))
            case "SSAandCopy" if x1 < 5:
                modules = self.in_random_order()
                for module in modules:
                    module.is_blocked = False
                first, second = map(self.evaluate, modules)
                stronger, weaker = modules if first > second else modules[::-1]
                for column in range(576) if first != second else ():
                    if stronger.columns[column] != weaker.columns[column]:
                        self.modify(weaker, column, list(stronger.columns[column]))

    def changed(self, module, name, x, y, y1):
        old, q = module.columns[x], module.columns[x][y1]
        if name == "MoveDist":
            return list(module.columns[y])
        if name == "IncProb":
            return [1 - 0.3 * (1 - p) if k == y1 else 0.3 * p for k, p in enumerate(old)]
        return [0.3 * p if k == y1 else p * ((1 - 0.3 * q) / (1 - q)) for k, p in enumerate(old)]

    def in_random_order(self):
        return list(self.modules.values())[:: 1 if self.uniform() < 0.5 else -1]

    def evaluate(self, module):
        """Tests the whole chain of checkpoints, and not just the newest two."""
        if module.is_blocked:
            return None
        module.is_blocked, now, total = True, self.time, self.external + module.surprise
        while True:
            rates = [(total - c) / (now - v) for v, c, _ in [(0, 0, {}), *module.blocks]]
            if rates == sorted(set(rates)):
                module.blocks.append((now, total, {}))
                return rates[-1]
            for column, old in module.blocks.pop()[2].items():
                module.columns[column] = old
                self.time += 1

    def modify(self, module, column, new):
        if min(new) >= 0.004:
            saved = module.blocks[-1][2]
            self.time += column not in saved
            saved.setdefault(column, module.columns[column])
            module.columns[column] = new

    def ahead(self, distance, turn=0):
        angle = 2 * math.pi * ((self.heading + turn) % 24) / 24
        return self.x + distance * math.cos(angle), self.y + distance * math.sin(angle)

    def move(self):
        if any(is_solid(*self.ahead(distance), self.is_open) for distance in range(1, 13)):
            return
        self.x, self.y = self.ahead(12)
        if self.x >= 900 and (900 <= self.y <= 1000 or self.y >= 1200):
            self.inputs[8] = 100 if self.y <= 1000 else 1000
            self.external += self.inputs[8]
            self.x, self.y, self.heading = 50.0, 50.0, 0

    def sense(self):
        numbers = [math.floor(each + 0.5) for each in (self.x, self.y, self.heading * 100 / 24)]
        walls = [24 * is_solid(*self.ahead(24, turn), self.is_open) for turn in (0, -6, 12, 6)]
        self.inputs |= dict(enumerate(numbers + walls))
