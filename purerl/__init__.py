"""Reinforcement learning in plain NumPy, with every gradient written by hand."""

from purerl.agents.actor_critic import ActorCriticConfig, actor_critic_update
from purerl.agents.ppo import PPOConfig, PPOState, ppo_init, ppo_loss, ppo_update
from purerl.agents.q_learning import Grid, QConfig, QState, q_init, q_update
from purerl.agents.reinforce import ReinforceConfig, reinforce_init, reinforce_update
from purerl.agents.trpo import TRPOConfig, trpo_update
from purerl.analysis.compare import compare
from purerl.analysis.figures import plot
from purerl.analysis.sweep import sweep
from purerl.analysis.watch import watch
from purerl.classic.reproduce import reproduce
from purerl.core.agent import Progress
from purerl.core.errors import InputError, RunError
from purerl.core.keys import derive
from purerl.core.rollout import Rollout
from purerl.core.stacks import digest
from purerl.deploy.acting import Predictor, act, probabilities, q_values, value
from purerl.deploy.onnx_model import export_onnx
from purerl.envs.cartpole import cartpole_reset, cartpole_step
from purerl.envs.registered import register
from purerl.envs.spaces import describe
from purerl.experiments.experiment import EnvConfig, Experiment
from purerl.experiments.overrides import configure
from purerl.experiments.settings_files import preset, presets
from purerl.learning.learner import Learner, init_learner
from purerl.learning.losses import clipped_loss, squared_error
from purerl.learning.returns import discounted_sum, gae
from purerl.learning.schedules import Constant, Linear, Logarithmic, scheduled
from purerl.nn.distributions import Categorical, Gaussian, MultiCategorical
from purerl.nn.gradient_check import check_gradient
from purerl.nn.network import Layers, Network, backward, forward, init_network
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
from purerl.policies import Policy
from purerl.runs.checking import Findings, check
from purerl.runs.checkpoints import save_policy
from purerl.runs.drive import Status
from purerl.runs.folder import load_policy
from purerl.runs.results import RunResult
from purerl.runs.run import resume, run
from purerl.runs.scoring import evaluate, evaluate_run
from purerl.runs.train import Snapshot, train
from purerl.training.evaluate import Score

__version__ = "0.1.0"
__all__ = [
    "ActorCriticConfig",
    "Adam",
    "Categorical",
    "Constant",
    "EnvConfig",
    "Experiment",
    "Findings",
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
    "check",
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
