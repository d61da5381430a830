"""A target is confirmed on episodes that nothing else has played, or will."""

import purerl
from tests.support.envs import Coin
from tests.support.work import small


def test_a_confirmation_shares_no_seed_with_training_or_with_any_evaluation():
    seeds = []

    class Noted(Coin):
        def reset(self, *, seed=None, options=None):
            seeds.append(seed)
            return super().reset(seed=seed)

    [run] = purerl.run(small(eval__every=64, stop_at=0), Noted, out="run", workers=1).runs
    others, confirming = seeds[:-30], set(seeds[-len(run.reached.confirmation.returns) :])
    seeds.clear()
    purerl.evaluate_run("run", env=Noted, episodes=100)
    assert len(confirming) == 20
    assert confirming.isdisjoint(others + seeds)
