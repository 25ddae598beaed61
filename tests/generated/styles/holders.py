"""Ways to hold the state.

`reset` and `step` store the local variables `x` and `load`, and `value` reads the pair back.
"""

from generated.styles.snippet import Snippet

_STORE = "self.x, self.load = x, load"
_PLAIN = Snippet(reset=_STORE, step=_STORE, value="self.x, self.load")
_IN_AGENT = Snippet(
    reset="self.agent = Agent(x, load)",
    step="self.agent.x, self.agent.load = x, load",
    value="self.agent.x, self.agent.load",
)

HOLDERS = {
    "ints": _PLAIN,
    "tuple": Snippet(reset="self.state = x, load", step="self.state = x, load", value="self.state"),
    "list": Snippet(
        reset="self.state = [x, load]",
        step="self.state[0] = x\nself.state[1] = load",
        value="tuple(self.state)",
    ),
    "dict": Snippet(
        reset="self.state = {'x': x, 'load': load}",
        step="self.state.pop('x')\nself.state.update(x=x, load=load)",
        value="self.state['x'], self.state['load']",
    ),
    "counter": Snippet(
        reset="self.x, self.bag = x, collections.defaultdict(int)",
        step="""
            self.x = x
            if load:
                self.bag["crate"] = load
            else:
                self.bag.clear()""",
        value="self.x, self.bag['crate']",
    ),
    "set": Snippet(
        reset="self.x, self.crates = x, set()",
        step="""
            self.x = x
            while len(self.crates) > load:
                self.crates.discard(max(self.crates))
            while len(self.crates) < load:
                self.crates.add(f"crate {len(self.crates)}")""",
        value="self.x, len(self.crates)",
    ),
    "deque": Snippet(
        init="self.trail = collections.deque(maxlen=2)",
        reset="self.trail.clear()\nself.trail.append((x, load))",
        step="self.trail.append((x, load))",
        value="self.trail[-1]",
    ),
    "strings": Snippet(
        reset="self.room, self.bag = f'room {x}', ''",
        step="self.room, self.bag = f'room {x}', '*' * load",
        value="int(self.room.split()[1]), len(self.bag)",
    ),
    "floats": Snippet(
        reset="self.metres, self.kilos = x * 0.5, 0.0",
        step="self.metres += x * 0.5 - self.metres\nself.kilos = load * 2.5",
        value="int(self.metres * 2), round(self.kilos / 2.5)",
    ),
    "dataclass": _IN_AGENT._replace(
        top="""
            @dataclasses.dataclass
            class Agent:
                x: int
                load: int"""
    ),
    "named tuple": _IN_AGENT._replace(
        top="Agent = collections.namedtuple('Agent', 'x load')",
        step="self.agent = self.agent._replace(x=x, load=load)",
    ),
    "slots": _IN_AGENT._replace(
        top="""
            class Agent:
                __slots__ = ("x", "load")

                def __init__(self, x, load):
                    self.x, self.load = x, load"""
    ),
    "enum": Snippet(
        top="Load = enum.Enum('Load', ['EMPTY', 'HALF', 'FULL'], start=0)",
        reset="self.x, self.load = x, Load.EMPTY",
        step="self.x, self.load = x, Load(load)",
        value="self.x, 0 if self.load is Load.EMPTY else self.load.value",
    ),
    "sentinel": Snippet(
        top="NOTHING = object()",
        reset="self.x, self.held = x, NOTHING",
        step="self.x, self.held = x, load or NOTHING",
        value="self.x, 0 if self.held is NOTHING else self.held",
    ),
    "array": Snippet(
        init="self.state = np.zeros(2, dtype=np.int64)",
        reset="self.state[:] = x, load",
        step="self.state += np.array([x, load]) - self.state",
        value="self.state[0], self.state[1]",
    ),
    "board": Snippet(
        reset="self.board = np.zeros((len(MOVES), 3), dtype=bool)\nself.board[x, load] = True",
        step="self.board.fill(False)\nself.board[x, load] = True",
        value="tuple(np.argwhere(self.board)[0].tolist())",
    ),
    "view": Snippet(
        init="self.state = np.zeros(2, dtype=int)\nself.cargo = self.state[1:]",
        reset="self.state[:] = x, load",
        step="self.state[0] = x\nself.cargo[0] = load",
        value="tuple(self.state.tolist())",
    ),
    "alias": Snippet(
        reset="self.player = {'x': x, 'load': load}\nself.entities = [self.player]",
        step="self.player['x'], self.player['load'] = x, load",
        value="self.entities[0]['x'], self.entities[0]['load']",
    ),
    "back reference": Snippet(
        top="""
            class Agent:
                def __init__(self, env, x):
                    self.env, self.x = env, x

                def go(self, x, load):
                    self.x, self.env.load = x, load""",
        reset="self.agent, self.load = Agent(self, x), load",
        step="self.agent.go(x, load)",
        value="self.agent.x, self.load",
    ),
    "bound methods": _PLAIN._replace(
        init="self.handlers = {'move': self._move, 'carry': self._carry}",
        step="self.handlers['move'](x)\nself.handlers['carry'](load)",
        methods="""
            def _move(self, x):
                self.x = x

            def _carry(self, load):
                self.load = load""",
    ),
    "closure": Snippet(
        top="""
            def make_store():
                held = None

                def put(*state):
                    nonlocal held
                    held = state

                return put, lambda: held""",
        init="self.put, self.get = make_store()",
        reset="self.put(x, load)",
        step="self.put(x, load)",
        value="self.get()",
    ),
    "made on first use": Snippet(
        reset="self.x = x\nvars(self).pop('load', None)",
        step="self.x = x\nif load or hasattr(self, 'load'):\n    self.load = load",
        value="self.x, getattr(self, 'load', 0)",
    ),
}

# What an environment keeps beside its state.
BELONGINGS = {
    "nothing": Snippet(),
    "large table": Snippet(
        init="self.prices = np.arange(250_000, dtype=float).reshape(500, 500)",
        step="assert self.prices[x, load] == 500 * x + load",
    ),
    "temporary folder": Snippet(
        init="self.scratch = tempfile.TemporaryDirectory()",
        step="assert os.path.isdir(self.scratch.name)",
        methods="def close(self):\n    self.scratch.cleanup()",
    ),
    "logger": Snippet(
        init="self.log = logging.getLogger(__name__)",
        step="self.log.debug('moved to %s with %s', x, load)",
    ),
    "lock": Snippet(init="self.lock = threading.Lock()", step="with self.lock:\n    self.at = x"),
    "settings": Snippet(
        init="self.config = types.SimpleNamespace(is_inside=lambda x: x < len(MOVES), name='yard')",
        step="assert self.config.is_inside(x)",
    ),
    "cache": Snippet(
        init="self.distances = {}",
        step="self.distances.setdefault(int(x), abs(GOAL - int(x)))",
    ),
    "last action": Snippet(reset="self.last_action = None", step="self.last_action = action"),
}
