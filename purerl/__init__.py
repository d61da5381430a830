"""Reinforcement learning in plain NumPy, with every gradient written by hand."""

from purerl.agents.actor_critic import ActorCriticConfig, actor_critic_update
from purerl.agents.ppo import PPOConfig, PPOState, ppo_init, ppo_loss, ppo_update
from purerl.agents.q_learning import Grid, QConfig, QState, q_init, q_update
from purerl.agents.reinforce import ReinforceConfig, reinforce_init, reinforce_update
from purerl.agents.trpo import TRPOConfig, trpo_update
from purerl.core.agent import Progress
from purerl.core.errors import InputError, RunError
from purerl.core.keys import derive
from purerl.core.rollout import Rollout
from purerl.core.stacks import digest
from purerl.edge.acting import Predictor, act, probabilities, q_values, value
from purerl.edge.envs.registered import register
from purerl.edge.envs.spaces import describe
from purerl.edge.export import export_onnx
from purerl.edge.runs.checkpoints import save_policy
from purerl.edge.runs.drive import Status
from purerl.edge.runs.folder import load_policy
from purerl.edge.runs.results import RunResult
from purerl.edge.runs.run import resume, run
from purerl.edge.scoring import evaluate, evaluate_run
from purerl.edge.settings_files import preset, presets
from purerl.edge.studies.compare import compare
from purerl.edge.studies.reproduce import reproduce
from purerl.edge.studies.sweep import sweep
from purerl.edge.train import Snapshot, train
from purerl.edge.views.figures import plot
from purerl.edge.views.watch import watch
from purerl.envs.cartpole import cartpole_reset, cartpole_step
from purerl.experiments.experiment import EnvConfig, Experiment
from purerl.experiments.overrides import configure
from purerl.numerics.distributions import Categorical, Gaussian, MultiCategorical
from purerl.numerics.gradient_check import check_gradient
from purerl.numerics.losses import clipped_loss, squared_error
from purerl.numerics.network import Layers, Network, backward, forward, init_network
from purerl.numerics.optimizers import (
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
from purerl.numerics.returns import discounted_sum, gae
from purerl.numerics.schedules import Constant, Linear, Logarithmic, scheduled
from purerl.policies import Policy
from purerl.policies.learner import Learner, init_learner
from purerl.training.evaluate import Score

__version__ = "0.1.0"
__all__ = [
    "ActorCriticConfig",
    "Adam",
    "Categorical",
    "Constant",
    "EnvConfig",
    "Experiment",
    "Gaussian",
    "Grid",
    "InputError",
    "Layers",
    "Learner",
    "Linear",
    "Logarithmic",
    "Momentum",
    "MultiCategorical",
    "Network",
    "OptimizerState",
    "PPOConfig",
    "PPOState",
    "Policy",
    "Predictor",
    "Progress",
    "QConfig",
    "QState",
    "ReinforceConfig",
    "RmsProp",
    "Rollout",
    "RunError",
    "RunResult",
    "Score",
    "Sgd",
    "Snapshot",
    "Status",
    "TRPOConfig",
    "act",
    "actor_critic_update",
    "adam_step",
    "backward",
    "cartpole_reset",
    "cartpole_step",
    "check_gradient",
    "clip_by_norm",
    "clipped_loss",
    "compare",
    "configure",
    "derive",
    "describe",
    "digest",
    "discounted_sum",
    "evaluate",
    "evaluate_run",
    "export_onnx",
    "forward",
    "gae",
    "init_learner",
    "init_network",
    "init_optimizer",
    "load_policy",
    "momentum_step",
    "plot",
    "ppo_init",
    "ppo_loss",
    "ppo_update",
    "preset",
    "presets",
    "probabilities",
    "q_init",
    "q_update",
    "q_values",
    "reinforce_init",
    "reinforce_update",
    "reproduce",
    "resume",
    "rmsprop_step",
    "run",
    "save_policy",
    "scheduled",
    "sgd_step",
    "squared_error",
    "sweep",
    "train",
    "trpo_update",
    "value",
    "watch",
]

register()
