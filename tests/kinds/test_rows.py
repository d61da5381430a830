"""The rows of vector environments: who plays them, what they are told, and how they end."""

from functools import partial

import gymnasium
import numpy as np
import numpy.typing as npt
import pytest
from gymnasium.vector import SyncVectorEnv, VectorEnv

import purerl
from purerl import EnvConfig, InputError, RunError
from tests.support.carrying import Choir, Ledger, always_buy, ledgers
from tests.support.kinds import Opaque, Poles, Walk, digests, iterations, small, walks
from tests.support.make import experiment, final

MODES = ["NextStep", "SameStep", "Disabled"]


@pytest.mark.parametrize("mode", MODES)
def test_a_rule_plays_every_row_that_bears_on_the_score(mode):
    assert purerl.evaluate(lambda seen: int(seen[0] > 0), partial(Choir, mode)).returns == (4,) * 10


def test_random_play_is_random_in_every_row():
    heard = []
    purerl.evaluate("random", partial(Choir, heard=heard), episodes=100)
    assert np.mean([actions for *_, actions in heard], axis=0) == pytest.approx([0.5] * 3, abs=0.1)


@pytest.mark.parametrize("mode", MODES)
def test_each_row_is_played_with_its_own_memory(mode):
    policy = final(small("ppo-memory", None, agent__memory_steps=4), partial(Choir, hidden=True)).policy
    heard = []
    purerl.evaluate(policy, partial(Choir, mode, hidden=True, heard=heard), episodes=4)
    for t, seen, actions in heard:
        memories = [None] * 3 if t == 0 else memories  # noqa: F821
        expected, memories = zip(*map(partial(purerl.step, policy), memories, seen), strict=True)
        assert actions.tolist() == list(expected)
    assert len({tuple(actions) for *_, actions in heard}) > 1


@pytest.mark.parametrize(
    ("name", "mode"), [("ppo", "SameStep"), ("ppo", "NextStep"), ("reinforce", "Disabled")]
)
def test_spare_rows_learn_along_in_training(name, mode):
    sizes = {"agent__envs": 4, "agent__learning_rate": 0.02, "agent__gamma": 0.5, "agent__batch_size": 64}
    sizes |= {"agent__rollout_steps": 32} if name == "ppo" else {}
    last = final(experiment(name, steps=2500, **sizes), partial(Choir, mode))
    assert purerl.evaluate(last.policy, Choir).mean_return == 4
    assert last.returns.mean() > 3


@pytest.mark.parametrize("name", ["ppo", "reinforce"])
def test_spare_rows_do_not_tie_a_seed_to_its_companions(name):
    chosen = experiment(name, steps=100, agent__envs=4, agent__rollout_steps=6, agent__batch_size=8)
    assert digests(chosen, Choir, seeds=2)[1] == digests(chosen, Choir, seed=1)[1]


@pytest.mark.parametrize(
    "env", [*(partial(ledgers, mode) for mode in MODES), partial(ledgers, "NextStep", True)]
)
def test_rows_that_walk_through_data_are_scored_as_one_copy_is(env):
    assert purerl.evaluate(always_buy, env).returns == tuple(4 * Ledger.ENTRIES[:10, 0].astype(float))
    policy = final(small("ppo", None), Ledger).policy
    assert purerl.evaluate(policy, env) == purerl.evaluate(policy, Ledger)


@pytest.mark.parametrize("mode", MODES)
def test_rows_that_walk_through_data_train_as_single_copies_do(mode):
    assert digests(small("ppo", None), partial(ledgers, mode)) == digests(small("ppo", None), Ledger)


class Passing(gymnasium.vector.VectorWrapper):
    """It is not Gymnasium's, so its rows are left to reset themselves."""


@pytest.mark.parametrize(
    "env",
    [
        ledgers,
        partial(ledgers, processes=True),
        *(lambda mode=mode: Passing(ledgers(mode)) for mode in MODES),
    ],
)
def test_options_reach_every_episode_of_every_row(env):
    for each in iterations(small("ppo", None, steps=72, env__options={"stake": 3}), env):
        rollout = each.rollout
        entries = rollout.observation[rollout.real][:, 0]
        assert np.abs(rollout.reward[rollout.real]) == pytest.approx(3 * np.abs(entries))


def test_options_that_would_be_lost_are_refused():
    chosen = small("ppo", None, env__options={"stake": 3})
    with pytest.raises(InputError, match="only the first episodes"):
        purerl.train(chosen, lambda: Passing(ledgers(processes=True)))
    with pytest.raises(InputError, match="takes no options"):
        purerl.train(chosen, Poles)


def test_a_simulator_gets_options_if_its_reset_takes_them():
    class Paid(Poles):
        def reset(self, slots, seeds, options=None):
            self.pay = options["pay"]
            return super().reset(slots, seeds)

        def step(self, slots, actions):
            return super().step(slots, actions)._replace(reward=np.full(len(slots), self.pay))

    [done] = iterations(small("ppo", None, steps=1, env__options={"pay": 7}), Paid)
    assert (done.rollout.reward == 7).all()


class Silent(gymnasium.vector.VectorWrapper):
    def step(self, actions):
        return *self.env.step(actions)[:4], {}


def test_a_true_ending_needs_no_last_observation_but_a_cut_does():
    chosen = small("ppo", None)
    told = digests(chosen, lambda: Passing(ledgers("SameStep")))
    assert digests(chosen, lambda: Silent(ledgers("SameStep"))) == told
    limited = lambda: gymnasium.wrappers.TimeLimit(Ledger(), 2)  # noqa: E731
    with pytest.raises(RunError, match=r"final_obs.*truncated"):
        digests(chosen, lambda: Silent(SyncVectorEnv([limited], autoreset_mode="SameStep")))


class Older(VectorEnv):
    """As in Gymnasium 0.29: no mode, `final_observation`, and an array of dicts for `final_info`."""

    num_envs, single_observation_space, single_action_space = 3, Walk.observation_space, Walk.action_space

    def __init__(self):
        self.rows = walks("SameStep")

    def reset(self, *, seed=None, options=None):
        return self.rows.reset(seed=seed)

    def step(self, actions):
        *results, infos = self.rows.step(actions)
        if "final_obs" in infos:
            last, over = infos.pop("final_info"), infos.pop("_final_obs")
            told = [{name: last[name][row] for name in ("t", "action_mask")} for row in range(3)]
            infos |= {"final_observation": infos.pop("final_obs"), "_final_observation": over}
            infos["final_info"] = np.where(over, told, None)
        return *results, infos


def test_a_vector_environment_of_gymnasium_029_trains_as_a_new_one_does():
    chosen = small("ppo", None, env__info="t")
    older, newer = iterations(chosen, Older), iterations(chosen, lambda: Opaque(walks("SameStep")))
    assert [(each.rollout, each.episodes) for each in older] == [
        (each.rollout, each.episodes) for each in newer
    ]


class Weighted(Ledger):
    def __init__(
        self,
        plain: np.ndarray | None = None,
        narrow: npt.NDArray[np.float32] | None = None,
        written: "np.ndarray" = None,
        by_default=Ledger.ENTRIES,
        listed: list[np.ndarray] | None = None,
    ):
        super().__init__()
        Weighted.given = plain, narrow, written, by_default, listed


def test_a_list_becomes_an_array_where_one_is_declared():
    lists = dict.fromkeys(("plain", "narrow", "written", "by_default", "listed"), (1.0, 2.5))
    purerl.evaluate("random", EnvConfig(id=f"{__name__}:Weighted", kwargs=lists))
    *arrays, listed = Weighted.given
    assert [each.dtype.name for each in arrays] == ["float64", "float32", "float64", "float32"]
    assert all(each.tolist() == [1, 2.5] for each in arrays)
    assert not isinstance(listed, np.ndarray)
    with pytest.raises(InputError, match=r"env\.kwargs\.plain.*rows of one length"):
        purerl.evaluate("random", EnvConfig(id=f"{__name__}:Weighted", kwargs={"plain": [[1], [1, 2]]}))


def test_a_rule_sees_each_part_in_its_own_type_and_loses_no_digit():
    seen = []

    def note(observation, mask):
        seen.append((observation, mask))
        return int(mask.argmax())

    purerl.evaluate(note, walks, episodes=1)
    observation, mask = seen[1]
    assert (observation["name"].dtype, observation["t"], mask.tolist()) == (
        np.float32,
        1,
        [True, False, True],
    )
    exact = EnvConfig(id="tests.support.habits:Reading", kwargs={"base": 1e9})
    assert purerl.evaluate(lambda observation: observation[0] - 1e9, exact).mean_return == 10
