# The public names. `__init__.py` reads this file, and imports each when it is first used.

from .agents import agent_named as agent_named
from .agents.actor_critic import ActorCriticConfig as ActorCriticConfig
from .agents.dqn import (
    DQNConfig as DQNConfig,
    DQNState as DQNState,
    dqn_init as dqn_init,
    dqn_loss as dqn_loss,
    dqn_target as dqn_target,
    dqn_update as dqn_update,
)
from .agents.ppo import PPOConfig as PPOConfig, PPOState as PPOState, ppo_loss as ppo_loss
from .agents.public import (
    actor_critic_update as actor_critic_update,
    init_learner as init_learner,
    ppo_init as ppo_init,
    ppo_update as ppo_update,
    reinforce_init as reinforce_init,
    reinforce_update as reinforce_update,
    trpo_update as trpo_update,
)
from .agents.q_learning import (
    Grid as Grid,
    QConfig as QConfig,
    QState as QState,
    q_init as q_init,
    q_update as q_update,
)
from .agents.reinforce import ReinforceConfig as ReinforceConfig
from .agents.sac import (
    SACConfig as SACConfig,
    SACState as SACState,
    SoftConfig as SoftConfig,
    note_entropy as note_entropy,
    sac_init as sac_init,
    sac_loss as sac_loss,
    sac_update as sac_update,
)
from .agents.td3 import (
    TD3Config as TD3Config,
    TD3State as TD3State,
    td3_init as td3_init,
    td3_loss as td3_loss,
    td3_update as td3_update,
)
from .agents.tqc import (
    TQCConfig as TQCConfig,
    tqc_critic_loss as tqc_critic_loss,
    tqc_init as tqc_init,
    tqc_update as tqc_update,
)
from .agents.trpo import TRPOConfig as TRPOConfig, trpo_loss as trpo_loss
from .analysis.compare import Comparison as Comparison, Pair as Pair, Ranked as Ranked, compare as compare
from .analysis.figures import plot as plot
from .analysis.grid import Cell as Cell, GridScores as GridScores, evaluate_grid as evaluate_grid
from .analysis.matches import MatchResult as MatchResult, Results as Results, match as match
from .analysis.playing import play as play
from .analysis.recording import Recording as Recording, record_table as record_table
from .analysis.sweep import SweepResult as SweepResult, sweep as sweep
from .analysis.tuning.outcome import Finalist as Finalist, Trial as Trial, TuneResult as TuneResult
from .analysis.tuning.tune import tune as tune
from .analysis.versus import Lead as Lead, Versus as Versus, versus as versus
from .analysis.watch import Showing as Showing, watch as watch
from .classic.reproduce import Reproduction as Reproduction, reproduce as reproduce
from .classic.studies import Verdict as Verdict
from .core.agent import (
    START as START,
    Agent as Agent,
    AgentConfig as AgentConfig,
    AgentState as AgentState,
    Behaviour as Behaviour,
    Metrics as Metrics,
    Progress as Progress,
    SearchSpace as SearchSpace,
    Update as Update,
)
from .core.errors import InputError as InputError, RunError as RunError
from .core.keys import Key as Key, derive as derive, draw as draw
from .core.logged import Logged as Logged
from .core.numbers import (
    Count as Count,
    Fraction as Fraction,
    NonNegative as NonNegative,
    Positive as Positive,
)
from .core.records import (
    Array as Array,
    ByName as ByName,
    Frozen as Frozen,
    fields_of as fields_of,
    record as record,
    settings as settings,
)
from .core.replay import (
    Examples as Examples,
    ReplayConfig as ReplayConfig,
    Transitions as Transitions,
    Windows as Windows,
)
from .core.rollout import Rollout as Rollout
from .core.simulator import Outcome as Outcome, Simulator as Simulator
from .core.spaces import (
    Box as Box,
    Choices as Choices,
    Columns as Columns,
    Game as Game,
    Group as Group,
    Spaces as Spaces,
)
from .core.stacks import digest as digest
from .data.checking import ColumnRange as ColumnRange, DataFindings as DataFindings, check_data as check_data
from .data.reading import read_data as read_data
from .deploy.acting import (
    Predictor as Predictor,
    act as act,
    probabilities as probabilities,
    q_values as q_values,
    step as step,
    value as value,
)
from .deploy.onnx_model import export_onnx as export_onnx
from .envs.probing import Habits as Habits
from .envs.spaces import describe as describe
from .envs.tasks.cartpole import cartpole_reset as cartpole_reset, cartpole_step as cartpole_step
from .experiments.data_config import DataConfig as DataConfig
from .experiments.experiment import Experiment as Experiment, RaceConfig as RaceConfig
from .experiments.overrides import configure as configure
from .experiments.provenance import Provenance as Provenance
from .experiments.sections import (
    EnvConfig as EnvConfig,
    EvalConfig as EvalConfig,
    FinalTestConfig as FinalTestConfig,
    LogConfig as LogConfig,
    TeacherConfig as TeacherConfig,
    Wrapper as Wrapper,
)
from .experiments.settings_files import preset as preset, presets as presets
from .laws.agents import check_agent as check_agent
from .learning.critics import (
    CriticsConfig as CriticsConfig,
    CriticsState as CriticsState,
    critics_loss as critics_loss,
    first_critic as first_critic,
    init_critics as init_critics,
    is_actors_turn as is_actors_turn,
    lowest_critic as lowest_critic,
    mean_of_critics as mean_of_critics,
    value_and_slope as value_and_slope,
    with_actor_and_critics as with_actor_and_critics,
)
from .learning.descent import (
    Loss as Loss,
    PolicyPass as PolicyPass,
    Trainee as Trainee,
    actor_trainee as actor_trainee,
    critic_trainee as critic_trainee,
    descend as descend,
    policy_backward as policy_backward,
    policy_forward as policy_forward,
    policy_gradient_loss as policy_gradient_loss,
    stepped as stepped,
    value_loss as value_loss,
    with_trained as with_trained,
)
from .learning.learner import (
    BatchedConfig as BatchedConfig,
    Learner as Learner,
    NetworkConfig as NetworkConfig,
    update_normalisers as update_normalisers,
)
from .learning.losses import (
    clipped_loss as clipped_loss,
    quantile_loss as quantile_loss,
    score_loss as score_loss,
    squared_error as squared_error,
    surrogate_loss as surrogate_loss,
)
from .learning.metrics import (
    mean_kl as mean_kl,
    policy_entropy as policy_entropy,
    value_metrics as value_metrics,
)
from .learning.networks import (
    ModelConfig as ModelConfig,
    build_layers as build_layers,
    policy_fields as policy_fields,
)
from .learning.off_policy import (
    Batch as Batch,
    OffPolicyConfig as OffPolicyConfig,
    each_batch as each_batch,
    mean_metrics as mean_metrics,
    observe_rollout as observe_rollout,
    replay_trainee as replay_trainee,
    towards as towards,
    with_relabelled_rewards as with_relabelled_rewards,
)
from .learning.per_player import GameConfig as GameConfig
from .learning.returns import (
    discounted_sum as discounted_sum,
    gae as gae,
    n_step as n_step,
    td_error as td_error,
    window_sum as window_sum,
)
from .learning.samples import (
    Samples as Samples,
    minibatches as minibatches,
    samples_of as samples_of,
    scaled_rewards as scaled_rewards,
    standardised as standardised,
    state_values as state_values,
)
from .learning.schedules import (
    Constant as Constant,
    Linear as Linear,
    Logarithmic as Logarithmic,
    scheduled as scheduled,
)
from .nn.categorical import (
    Categorical as Categorical,
    CategoricalHead as CategoricalHead,
    MultiCategorical as MultiCategorical,
)
from .nn.convolution import Conv as Conv
from .nn.gaussian import Gaussian as Gaussian, GaussianHead as GaussianHead
from .nn.gradient_check import GradientCheck as GradientCheck, check_gradient as check_gradient
from .nn.mixed import (
    Mixed as Mixed,
    MixedHead as MixedHead,
    SoftMixed as SoftMixed,
    SoftMixedHead as SoftMixedHead,
)
from .nn.modules import (
    Activation as Activation,
    Chain as Chain,
    Constants as Constants,
    Dense as Dense,
    LayerNorm as LayerNorm,
    Layers as Layers,
    Module as Module,
)
from .nn.moments import Moments as Moments
from .nn.network import (
    Network as Network,
    Tape as Tape,
    backward as backward,
    forward as forward,
    init_network as init_network,
    input_gradient as input_gradient,
)
from .nn.optimizers import (
    Adam as Adam,
    Momentum as Momentum,
    OptimizerState as OptimizerState,
    RmsProp as RmsProp,
    Sgd as Sgd,
    adam_step as adam_step,
    clip_by_norm as clip_by_norm,
    init_optimizer as init_optimizer,
    momentum_step as momentum_step,
    rmsprop_step as rmsprop_step,
    sgd_step as sgd_step,
)
from .nn.parallel import (
    Branch as Branch,
    Ensemble as Ensemble,
    Expectation as Expectation,
    Parallel as Parallel,
)
from .nn.recurrent import GRU as GRU
from .nn.squashed import (
    DeterministicHead as DeterministicHead,
    SquashedGaussian as SquashedGaussian,
    SquashedHead as SquashedHead,
)
from .policies import Policy as Policy
from .policies.lineup import Lineup as Lineup, Seat as Seat
from .policies.memory import Memory as Memory
from .policies.network_policy import (
    Actor as Actor,
    Model as Model,
    NetworkPolicy as NetworkPolicy,
)
from .policies.replay_policies import (
    ActorCriticsPolicy as ActorCriticsPolicy,
    QNetworkPolicy as QNetworkPolicy,
    ReplayPolicy as ReplayPolicy,
    critics_forward as critics_forward,
)
from .policies.table_policy import Axis as Axis, TablePolicy as TablePolicy
from .runs.baselines import Rule as Rule
from .runs.check import Findings as Findings, check as check
from .runs.disk.checkpoints import save_policy as save_policy
from .runs.disk.folder import load_policy as load_policy
from .runs.drive import Status as Status
from .runs.readouts import Tested as Tested
from .runs.results import RunResult as RunResult, SeedResult as SeedResult
from .runs.run import resume as resume, run as run
from .runs.scores import evaluate as evaluate, evaluate_run as evaluate_run
from .runs.seats import Player as Player
from .runs.train import Snapshot as Snapshot, train as train
from .training.evaluate import Cost as Cost, Score as Score
from .workers.job import Reached as Reached

__version__: str

from .agents.bc import BCConfig as BCConfig, BCState as BCState, bc_init as bc_init, bc_update as bc_update
from .agents.dagger import (
    DAggerConfig as DAggerConfig,
    DAggerState as DAggerState,
    dagger_init as dagger_init,
    dagger_update as dagger_update,
)
from .agents.iql import (
    IQLConfig as IQLConfig,
    IQLState as IQLState,
    iql_init as iql_init,
    iql_update as iql_update,
    iql_value_loss as iql_value_loss,
)
from .analysis.estimation import estimate as estimate
from .deploy.c_header import export_c as export_c
from .estimating.estimate import Estimate as Estimate
from .learning.imitation import ImitationConfig as ImitationConfig, imitation_loss as imitation_loss
from .learning.losses import expectile_loss as expectile_loss
from .runs.results import RaceResult as RaceResult, Tried as Tried
