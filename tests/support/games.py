"""Small games in each API. They need no PettingZoo, since purerl looks only at what they offer."""

from collections import defaultdict

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete, MultiBinary, Tuple

from tests.support.presented import Task


class Zoo:
    metadata = {"render_modes": ["rgb_array"]}  # noqa: RUF012

    def observation_space(self, player):
        return self.seen

    def action_space(self, player):
        return self.moves

    def render(self):
        return np.zeros((8, 8, 3), np.uint8)

    def close(self):
        pass


class Turns(Zoo):
    """The bookkeeping of the turn-based API. A subclass has `begin`, `move` and `observe`."""

    def reset(self, seed=None, options=None):
        self.random, self.agents = np.random.default_rng(seed), []
        self._cumulative_rewards, self.terminations, self.truncations, self.infos = {}, {}, {}, {}
        self.begin()

    def join(self, *players):
        for player in players:
            self.agents.append(player)
            self._cumulative_rewards[player], self.infos[player] = 0, {}
            self.terminations[player] = self.truncations[player] = False

    def is_done(self, player):
        return self.terminations[player] or self.truncations[player]

    @property
    def agent_selection(self):
        return next(filter(self.is_done, self.agents), self.mover)

    def last(self):
        who = self.agent_selection
        flags = self.terminations[who], self.truncations[who]
        return self.observe(who), self._cumulative_rewards[who], *flags, self.infos[who]

    def step(self, action):
        if self.is_done(who := self.agent_selection):
            assert action is None
            self.agents.remove(who)
            return
        self._cumulative_rewards[who] = 0
        for player, reward in self.move(who, action).items():
            self._cumulative_rewards[player] += reward


class Nim(Turns):
    """Take one to three sticks. Whoever takes the last wins, by always leaving a multiple of four."""

    possible_agents = ("first", "second")
    seen = Dict({"observation": Discrete(11), "action_mask": MultiBinary(3)})
    moves = Discrete(3, start=1)

    def __init__(self, sticks=10):
        self.first_sticks = sticks

    def begin(self):
        self.join("first", "second")
        self.sticks, self.mover = self.first_sticks, "first"

    def observe(self, player):
        return {"observation": self.sticks, "action_mask": np.int8(np.arange(1, 4) <= self.sticks)}

    def move(self, player, action):
        assert 1 <= action <= min(3, self.sticks)
        self.sticks, self.mover = self.sticks - action, "second" if player == "first" else "first"
        if self.sticks:
            return {}
        self.terminations = dict.fromkeys(self.agents, True)
        return {player: 1, self.mover: -1}


def perfect_nim(observation):
    return observation["observation"] % 4 or 1


class Pennies(Turns):
    """Matching pennies in turns, where the first coin is hidden. Both should show heads 40% of the time."""

    possible_agents, seen, moves = ("even", "odd"), Box(0, 1, (1,)), Discrete(2)

    def begin(self):
        self.join("even", "odd")
        self.mover = "even"

    def observe(self, player):
        return np.zeros(1, np.float32)

    def move(self, player, action):
        if player == "even":
            self.coin, self.mover = action, "odd"
            return {}
        self.terminations, won = dict.fromkeys(self.agents, True), [[2, -1], [-1, 1]][self.coin][action]
        return {"even": won, "odd": -won}


class Ledger:
    """Players move, are paid, leave and join at random. It notes what each turn should come to.

    A player sees who it is, the game's seed and its own count of turns, so that each turn has a name.
    """

    possible_agents, seen, moves = (0, 1, 2), Box(0, np.inf, (3,), np.float64), Discrete(2)

    def start(self, seed):
        self.seed, self.count, self.time = seed, [0, 0, 0], 0
        self.owed, self.endings = defaultdict(float), {}

    def observe(self, player):
        return np.array([player, self.seed, self.count[player]], float)

    def happen(self, movers, present):
        """The rewards, the endings by player, and who joins."""
        self.time += 1
        for player in movers:
            self.count[player] += 1
        rewards = {player: float(self.random.integers(-3, 4)) for player in present}
        odds = 1 if self.time > 12 else 0.15
        endings = {player: self.random.integers(2) for player in present if self.random.random() < odds}
        for player, reward in rewards.items():
            self.owed[player, self.seed, self.count[player] - 1] += reward
        for player, is_cut in endings.items():
            self.endings.setdefault((player, self.seed, self.count[player] - 1), bool(is_cut))
        absent = [
            player for player in self.possible_agents if player not in present and not self.count[player]
        ]
        return rewards, endings, [player for player in absent if odds < 1 and self.random.random() < 0.3]


class LedgerInTurns(Ledger, Turns):
    def reset(self, seed=None, options=None):
        self.start(seed)
        super().reset(seed)

    def begin(self):
        self.join(0, 1)
        self.mover = 0

    def move(self, player, action):
        rewards, endings, joining = self.happen([player], list(self.agents))
        for each, is_cut in endings.items():
            (self.truncations if is_cut else self.terminations)[each] = True
        self.join(*joining)
        self.mover = int(self.random.choice([each for each in self.agents if each not in endings] or [0]))
        return rewards


class LedgerAtOnce(Ledger, Zoo):
    def reset(self, seed=None, options=None):
        self.start(seed)
        self.random, self.agents = np.random.default_rng(seed), [0, 1]
        return {player: self.observe(player) for player in self.agents}, {}

    def step(self, actions):
        assert list(actions) == self.agents
        rewards, endings, joining = self.happen(self.agents, self.agents)
        shown = {player: self.observe(player) for player in (*self.agents, *joining)}
        self.agents = [player for player in shown if player not in endings]
        flags = ({player: is_cut == kind for player, is_cut in endings.items()} for kind in (0, 1))
        return shown, rewards, *flags, {}


class Signal(Zoo):
    """One player sees a lamp and can only speak. The other hears that, and steers by it a step later."""

    possible_agents = "speaker", "driver"

    def __init__(self, render_mode=None):
        pass

    def observation_space(self, player):
        return Discrete(2) if player == "speaker" else Box(-1, 1, (2,))

    def action_space(self, player):
        return Discrete(3) if player == "speaker" else Box(-2, 2, (1,))

    def state(self):
        return np.float32([self.lamp])

    def reset(self, seed=None, options=None):
        self.agents, self.lamp, self.time = list(self.possible_agents), seed % 2, 0
        return {"speaker": self.lamp, "driver": np.zeros(2, np.float32)}, {
            "speaker": {"action_mask": [1, 1, 0]}
        }

    def step(self, actions):
        assert actions["speaker"] < 2
        self.time += 1
        over = self.time == 2
        reward = -abs(float(actions["driver"][0]) - (2 * self.lamp - 1)) * over
        self.agents = [] if over else self.agents
        seen = {"speaker": self.lamp, "driver": np.float32([1, 2 * actions["speaker"] - 1])}
        each = [dict.fromkeys(seen, value) for value in (reward, over, False)]
        return seen, *each, {"speaker": {"action_mask": [1, 1, 0], "words": 1}}


class Pair(gymnasium.Env):
    """A tuple of players and a list of rewards. Each is paid for naming the number that it sees."""

    observation_space = action_space = Tuple([Discrete(3), Discrete(2)])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time, self.shown = 0, (0, 0)
        return self.shown, {}

    def step(self, actions):
        rewards = [float(action == shown) for action, shown in zip(actions, self.shown, strict=True)]
        self.time, self.shown = self.time + 1, tuple(self.np_random.integers([3, 2]).tolist())
        return self.shown, rewards, False, self.time == 5, {}


class AloneAtOnce(Zoo):
    """Any task of one agent, as a game of one player."""

    possible_agents = ("only",)

    def __init__(self, **kind):
        self.task = Task(**kind)
        self.seen, self.moves = self.task.observation_space, self.task.action_space

    def reset(self, seed=None, options=None):
        self.agents = ["only"]
        return tuple({"only": each} for each in self.task.reset(seed=seed))

    def step(self, actions):
        led = self.task.step(actions["only"])
        self.agents = [] if led[2] or led[3] else self.agents
        return tuple({"only": each} for each in led)


class AloneInTurns(Turns, AloneAtOnce):
    mover = "only"

    def reset(self, seed=None, options=None):
        self.shown, self.told = self.task.reset(seed=seed)
        super().reset(seed)

    def begin(self):
        self.join("only")
        self.infos["only"] = self.told

    def observe(self, player):
        return self.shown

    def move(self, player, action):
        self.shown, reward, self.terminations[player], self.truncations[player], self.infos[player] = (
            self.task.step(action)
        )
        return {player: reward}
