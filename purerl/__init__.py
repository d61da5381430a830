"""Reinforcement learning in plain NumPy, with every gradient written by hand."""

from importlib import import_module
from typing import TYPE_CHECKING

from purerl.agents import agent_named
from purerl.agents.actor_critic import ActorCriticConfig
from purerl.agents.dqn import DQNConfig, DQNState, dqn_init, dqn_update
from purerl.agents.ppo import PPOConfig, PPOState, ppo_loss
from purerl.agents.public import (
    actor_critic_update,
    init_learner,
    ppo_init,
    ppo_update,
    reinforce_init,
    reinforce_update,
    trpo_update,
)
from purerl.agents.q_learning import Grid, QConfig, QState, q_init, q_update
from purerl.agents.reinforce import ReinforceConfig
from purerl.agents.sac import SACConfig, SACState, SoftConfig, sac_init, sac_update
from purerl.agents.td3 import TD3Config, TD3State, td3_init, td3_update
from purerl.agents.tqc import TQCConfig, tqc_init, tqc_update
from purerl.agents.trpo import TRPOConfig
from purerl.core.agent import (
    START,
    Agent,
    AgentConfig,
    AgentState,
    Behaviour,
    Metrics,
    Progress,
    SearchSpace,
    Update,
)
from purerl.core.errors import InputError, RunError
from purerl.core.keys import Key, derive, draw
from purerl.core.numbers import Count, Fraction, NonNegative, Positive
from purerl.core.records import Array, Frozen, fields_of, record, settings
from purerl.core.replay import ReplayAgent, ReplayConfig, Transitions
from purerl.core.rollout import Rollout
from purerl.core.simulator import Outcome, Simulator
from purerl.core.spaces import Box, Choices, Group, Spaces
from purerl.core.stacks import digest
from purerl.deploy.acting import Predictor, act, probabilities, q_values, step, value
from purerl.envs.control.cartpole import cartpole_reset, cartpole_step
from purerl.envs.habits import Habits
from purerl.envs.registered import register
from purerl.envs.spaces import describe
from purerl.experiments.experiment import EnvConfig, EvalConfig, Experiment, LogConfig, Wrapper
from purerl.experiments.overrides import configure
from purerl.experiments.settings_files import preset, presets
from purerl.learning.descent import (
    Loss,
    PolicyPass,
    Trainee,
    actor_trainee,
    critic_trainee,
    descend,
    policy_backward,
    policy_forward,
    policy_gradient_loss,
    stepped,
    value_loss,
    with_trained,
)
from purerl.learning.learner import BatchedConfig, Learner, NetworkConfig, update_normalisers
from purerl.learning.losses import clipped_loss, quantile_loss, score_loss, squared_error, surrogate_loss
from purerl.learning.metrics import mean_kl, policy_entropy, value_metrics
from purerl.learning.returns import discounted_sum, gae, td_error
from purerl.learning.samples import (
    Samples,
    minibatches,
    samples_of,
    scaled_rewards,
    standardised,
    state_values,
)
from purerl.learning.schedules import Constant, Linear, Logarithmic, scheduled
from purerl.nn.categorical import Categorical, CategoricalHead, MultiCategorical
from purerl.nn.convolution import Conv
from purerl.nn.gaussian import Gaussian, GaussianHead
from purerl.nn.gradient_check import GradientCheck, check_gradient
from purerl.nn.mixed import Mixed, MixedHead
from purerl.nn.modules import Activation, Chain, Constants, Dense, LayerNorm, Layers, Module
from purerl.nn.moments import Moments
from purerl.nn.network import Network, Tape, backward, forward, init_network, input_gradient
from purerl.nn.optimizers import (
    Adam,
    Momentum,
    OptimizerState,
    RmsProp,
    Sgd,
    adam_step,
    clip_by_norm,
    init_optimizer,
    momentum_step,
    rmsprop_step,
    sgd_step,
)
from purerl.nn.parallel import Branch, Parallel
from purerl.nn.recurrent import GRU
from purerl.nn.squashed import DeterministicHead, SquashedGaussian, SquashedHead
from purerl.policies import Policy
from purerl.policies.network_policy import Actor, Layout, Model, NetworkPolicy
from purerl.policies.recurrent_policy import RecurrentPolicy
from purerl.policies.replay_policies import ActorCriticsPolicy, QNetworkPolicy
from purerl.policies.table_policy import Axis, TablePolicy
from purerl.runs.checkpoints import save_policy
from purerl.runs.drive import Status
from purerl.runs.folder import load_policy
from purerl.runs.results import RunResult, SeedResult
from purerl.runs.run import resume, run
from purerl.runs.train import Snapshot, train
from purerl.training.evaluate import Score
from purerl.workers.job import Reached

if TYPE_CHECKING:
    from purerl.analysis.compare import compare
    from purerl.analysis.comparison import Comparison, Pair, Ranked
    from purerl.analysis.figures import plot
    from purerl.analysis.sweep import SweepResult, sweep
    from purerl.analysis.tuning.results import Finalist, Trial, TuneResult
    from purerl.analysis.tuning.tune import tune
    from purerl.analysis.versus import Lead, Versus, versus
    from purerl.analysis.watch import Showing, watch
    from purerl.classic.reproduce import Reproduction, reproduce
    from purerl.classic.studies import Verdict
    from purerl.deploy.onnx_model import export_onnx
    from purerl.laws.agents import check_agent
    from purerl.runs.checking import Findings, check
    from purerl.runs.players import Player
    from purerl.runs.rules import Rule
    from purerl.runs.scoring import evaluate, evaluate_run

__version__ = "0.2.0"
__all__ = [
    "GRU", "START", "Activation", "Actor", "ActorCriticConfig", "ActorCriticsPolicy", "Adam", "Agent",
    "AgentConfig", "AgentState", "Array", "Axis", "BatchedConfig", "Behaviour", "Box", "Branch",
    "Categorical", "CategoricalHead", "Chain", "Choices", "Comparison", "Constant", "Constants", "Conv",
    "Count", "DQNConfig", "DQNState", "Dense", "DeterministicHead", "EnvConfig", "EvalConfig", "Experiment",
    "Finalist", "Findings", "Fraction", "Frozen", "Gaussian", "GaussianHead", "GradientCheck", "Grid",
    "Group", "Habits", "InputError", "Key", "LayerNorm", "Layers", "Layout", "Lead", "Learner", "Linear",
    "LogConfig", "Logarithmic", "Loss", "Metrics", "Mixed", "MixedHead", "Model", "Module", "Moments",
    "Momentum", "MultiCategorical", "Network", "NetworkConfig", "NetworkPolicy", "NonNegative",
    "OptimizerState", "Outcome", "PPOConfig", "PPOState", "Pair", "Parallel", "Player", "Policy",
    "PolicyPass", "Positive", "Predictor", "Progress", "QConfig", "QNetworkPolicy", "QState", "Ranked",
    "Reached", "RecurrentPolicy", "ReinforceConfig", "ReplayAgent", "ReplayConfig", "Reproduction", "RmsProp",
    "Rollout", "Rule", "RunError", "RunResult", "SACConfig", "SACState", "Samples", "Score", "SearchSpace",
    "SeedResult", "Sgd", "Showing", "Simulator", "Snapshot", "SoftConfig", "Spaces", "SquashedGaussian",
    "SquashedHead", "Status", "SweepResult", "TD3Config", "TD3State", "TQCConfig", "TRPOConfig",
    "TablePolicy", "Tape", "Trainee", "Transitions", "Trial", "TuneResult", "Update", "Verdict", "Versus",
    "Wrapper", "act", "actor_critic_update", "actor_trainee", "adam_step", "agent_named", "backward",
    "cartpole_reset", "cartpole_step", "check", "check_agent", "check_gradient", "clip_by_norm",
    "clipped_loss", "compare", "configure", "critic_trainee", "derive", "descend", "describe", "digest",
    "discounted_sum", "dqn_init", "dqn_update", "draw", "evaluate", "evaluate_run", "export_onnx",
    "fields_of", "forward", "gae", "init_learner", "init_network", "init_optimizer", "input_gradient",
    "load_policy", "mean_kl", "minibatches", "momentum_step", "plot", "policy_backward", "policy_entropy",
    "policy_forward", "policy_gradient_loss", "ppo_init", "ppo_loss", "ppo_update", "preset", "presets",
    "probabilities", "q_init", "q_update", "q_values", "quantile_loss", "record", "reinforce_init",
    "reinforce_update", "reproduce", "resume", "rmsprop_step", "run", "sac_init", "sac_update", "samples_of",
    "save_policy", "scaled_rewards", "scheduled", "score_loss", "settings", "sgd_step", "squared_error",
    "standardised", "state_values", "step", "stepped", "surrogate_loss", "sweep", "td3_init", "td3_update",
    "td_error", "tqc_init", "tqc_update", "train", "trpo_update", "tune", "update_normalisers", "value",
    "value_loss", "value_metrics", "versus", "watch", "with_trained",
]  # fmt: skip
_ON_DEMAND = {
    "deploy.onnx_model": ("export_onnx",),
    "laws.agents": ("check_agent",),
    "runs.checking": ("Findings", "check"),
    "runs.scoring": ("evaluate", "evaluate_run"),
    "runs.players": ("Player",),
    "runs.rules": ("Rule",),
    "analysis.compare": ("compare",),
    "analysis.comparison": ("Comparison", "Pair", "Ranked"),
    "analysis.figures": ("plot",),
    "analysis.sweep": ("SweepResult", "sweep"),
    "analysis.tuning.results": ("Finalist", "Trial", "TuneResult"),
    "analysis.tuning.tune": ("tune",),
    "analysis.versus": ("Lead", "Versus", "versus"),
    "analysis.watch": ("Showing", "watch"),
    "classic.reproduce": ("Reproduction", "reproduce"),
    "classic.studies": ("Verdict",),
}
"""Training needs none of these, so each is imported when it is first used."""

if not TYPE_CHECKING:  # a type checker would take any name for one of them

    def __getattr__(name):
        for module, names in _ON_DEMAND.items():
            if name in names:
                return getattr(import_module(f"purerl.{module}"), name)
        raise AttributeError(f"module 'purerl' has no attribute {name!r}")

    def __dir__():
        return sorted({*globals(), *__all__})


register()
