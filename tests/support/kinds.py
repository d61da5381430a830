"""Environments and checks for mixed actions, batched simulators, memory and images."""

import gymnasium
import numpy as np
from gymnasium import spaces
from hypothesis import strategies as st

import purerl
from purerl.workers.admission import admit
from purerl.workers.job import Job
from purerl.workers.starting import isolated, started
from tests.support.make import action_spaces, experiment, interrupted

SMALL = {"agent__envs": 3, "agent__rollout_steps": 8, "agent__batch_size": 8, "agent__epochs": 2}
nested_action_spaces = st.recursive(
    action_spaces,
    lambda inner: (
        st.lists(inner, min_size=1, max_size=3).map(spaces.Tuple)
        | st.dictionaries(st.sampled_from("zab"), inner, min_size=1).map(
            lambda d: spaces.Dict(list(d.items()))
        )
    ),
    max_leaves=4,
).filter(lambda space: isinstance(space, spaces.Dict | spaces.Tuple))


def small(name, env, **changes):
    changes = SMALL | {"steps": 240, "eval__episodes": 2} | changes
    return experiment(name, env and f"tests.support.kinds:{env}", **changes)


def digests(chosen, env=None, **options):
    return {each.seed: each.digest for each in purerl.train(chosen, env, **options)}


def assert_same_bits_in_any_company(chosen):
    """Alone, beside another seed, and shared between two processes."""
    alone = digests(chosen, seed=1)[1]
    assert digests(chosen, seeds=2)[1] == alone
    assert digests(chosen, seed=1, workers=2)[1] == alone


def assert_resumes_exactly(chosen):
    interrupted(chosen, "broken")
    assert purerl.resume("broken", workers=1, allow=[chosen.env.id]).runs[0].digest == digests(chosen)[0]


class Anything(gymnasium.Env):
    """Any spaces. It checks every action that it gets."""

    def __init__(self, action_space=None, observation_space=None):
        self.action_space = spaces.Discrete(2) if action_space is None else action_space
        self.observation_space = spaces.Box(0, 1, (2,)) if observation_space is None else observation_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), f"{action!r} is not in {self.action_space}"
        draw = self.np_random.random()
        return self.observation_space.sample(), draw, draw < 0.3, False, {}


class Valves(gymnasium.Env):
    """Open the valve that is shown, by a share that goes with it. One of the other two is masked."""

    observation_space = spaces.Discrete(3)
    action_space = spaces.Dict([("share", spaces.Box(0, 100, (1,))), ("valve", spaces.Discrete(3, start=1))])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.show()

    def show(self):
        self.shown = int(self.np_random.integers(3))
        self.mask = np.arange(3) != (self.shown + 1) % 3
        return self.shown, {"action_mask": {"valve": self.mask}}

    def step(self, action):
        assert self.action_space.contains(action)
        assert self.mask[action["valve"] - 1]
        miss = abs(action["share"][0] - 25 * (self.shown + 1)) / 100
        reward, self.t = float(action["valve"] - 1 == self.shown) * (1 - float(miss)), self.t + 1
        observation, info = self.show()
        return observation, reward, self.t == 7, False, info


class Walk(gymnasium.Env):
    """It shows its episode's random name and its step, and pays the step's number. One action is masked."""

    observation_space = spaces.Dict(name=spaces.Box(0, 1, (1,)), t=spaces.Discrete(6))
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.name, self.t = self.np_random.random(1, np.float32), 0
        return self.show()

    def show(self):
        return {"name": self.name, "t": self.t}, {"action_mask": np.arange(3) != self.t % 3, "t": self.t}

    def step(self, action):
        assert action != self.t % 3
        self.t += 1
        observation, info = self.show()
        return observation, float(self.t), bool(self.np_random.random() < 0.1 * action), self.t == 5, info


class Opaque(gymnasium.vector.VectorWrapper):
    """Like most vector environments that are written by hand, it takes one seed for all its rows."""

    def reset(self, *, seed=None, options=None):
        assert seed is None or (isinstance(seed, int) and not options)
        return super().reset(seed=seed, options=options)


def walks(mode="NextStep", rows=3, opaque=False, processes=False):
    kind = gymnasium.vector.AsyncVectorEnv if processes else gymnasium.vector.SyncVectorEnv
    vector = kind([Walk] * rows, autoreset_mode=mode)
    return Opaque(vector) if opaque else vector


class Poles(purerl.Simulator):
    """purerl/CartPole-v1, as a user would batch it."""

    observation_space, action_space = spaces.Box(-9, 9, (4,)), spaces.Discrete(2)

    def __init__(self, num_envs=2):
        self.num_envs, self.state = num_envs, np.zeros((num_envs, 4))

    def reset(self, slots, seeds):
        self.state[slots] = purerl.cartpole_reset(seeds)
        return self.state[slots].astype(np.float32), None

    def step(self, slots, actions):
        self.state[slots], failed = purerl.cartpole_step(self.state[slots], actions)
        return purerl.Outcome(
            self.state[slots].astype(np.float32), np.ones(len(slots)), failed, failed & False
        )


class Cue(gymnasium.Env):
    """Shows a bit at first, and pays for repeating it at the fourth step, where it is cut short."""

    observation_space, action_space = spaces.Box(-1, 1, (1,)), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.bit, self.t = int(self.np_random.integers(2)), 0
        return np.float32([2 * self.bit - 1]), {}

    def step(self, action):
        self.t += 1
        return np.zeros(1, np.float32), float(self.t == 4 and action == self.bit), False, self.t == 4, {}


def iterations(chosen, env=None):
    """Every update of a run, with its rollout."""

    def work():
        with started(Job(chosen, admit(chosen, env), [0])) as live:
            yield from live.iterations

    return list(isolated(work()))


class Spot(gymnasium.Env):
    """A bright square lies in the left or the right half of a noisy picture. Say which, five times."""

    action_space = spaces.Discrete(2)

    def __init__(self, channels_first=False, beside=None):
        self.channels_first, self.beside = channels_first, beside
        image = spaces.Box(0, 255, (2, 14, 15) if channels_first else (14, 15, 2), np.uint8)
        others = {"choice": spaces.Discrete(2), "vector": spaces.Box(0, 1, (1,)), "words": spaces.Text(5)}
        self.observation_space = spaces.Dict({"camera": image, beside: others[beside]}) if beside else image

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t = 0
        return self.show(), {}

    def show(self):
        self.side, self.swapped, down = self.np_random.integers([2, 2, 12]).tolist()
        image = self.np_random.integers(40, size=(14, 15, 2), dtype=np.uint8)
        image[down : down + 3, 2 + 8 * self.side : 5 + 8 * self.side] = 255
        image = image.transpose(2, 0, 1) if self.channels_first else image
        others = {"choice": self.swapped, "vector": np.float32([self.swapped]), "words": "look"}
        return {"camera": image, self.beside: others[self.beside]} if self.beside else image

    def step(self, action):
        reward, self.t = float(action == self.side), self.t + 1
        return self.show(), reward, self.t == 5, False, {}
