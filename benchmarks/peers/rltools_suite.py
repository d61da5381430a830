"""RLtools on suite.py's Pendulum. Usage: rltools_suite.py PPO|SAC|TD3 THREADS ENV MARK ..."""

from rule import Judge  # isort: skip  # its clock starts when it is imported

import sys

from rltools_pendulum import PPO, make_agent

name, judge = sys.argv[1], Judge(*sys.argv[3:])
state, steps = make_agent(name, sys.argv[2]).State(judge.seed), 0


def act(observations, memory):
    return [2 * state.action(row) for row in observations], None


stride = PPO["N_ENVIRONMENTS"] * PPO["ON_POLICY_RUNNER_STEPS_PER_ENV"] if name == "PPO" else 1
while not (state.step() or judge.is_over(steps := steps + stride, act)):
    pass
judge.report(steps, act)
