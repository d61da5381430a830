"""Stable-Baselines3's names for settings, so that an error can offer ours."""

from collections.abc import Collection

OURS = {
    "total_timesteps": "steps",
    "n_timesteps": "steps",
    "n_envs": "agent.envs",
    "n_steps": "agent.rollout_steps",
    "n_epochs": "agent.epochs",
    "clip_range": "agent.clip",
    "ent_coef": "agent.entropy_bonus agent.temperature",
    "vf_coef": "agent.value_weight",
    "normalize_advantage": "agent.normalize_advantages",
    "net_arch": "agent.hidden",
    "policy_kwargs": "agent.hidden",
    "activation_fn": "agent.activation",
    "ortho_init": "agent.init",
    "log_std_init": "agent.initial_log_std",
    "optimizer_class": "agent.optimizer",
    "use_sde": "agent.noise_correlation agent.noise_correlations",
    "lstm_hidden_size": "agent.memory",
    "norm_obs": "agent.normalize_observations",
    "norm_reward": "agent.normalize_rewards",
    "cg_max_steps": "agent.cg_iterations",
    "cg_damping": "agent.damping",
    "n_critic_updates": "agent.critic_epochs",
    "target_kl": "agent.max_kl",
    "learning_starts": "agent.random_steps",
    "train_freq": "agent.updates_per_step",
    "gradient_steps": "agent.updates_per_step",
    "target_update_interval": "agent.target_every agent.tau",
    "n_critics": "agent.critics",
    "policy_delay": "agent.actor_every",
    "target_policy_noise": "agent.smoothing_std",
    "target_noise_clip": "agent.smoothing_clip",
    "action_noise": "agent.exploration_std",
    "n_quantiles": "agent.quantiles",
    "top_quantiles_to_drop_per_net": "agent.dropped",
    "exploration_initial_eps": "agent.epsilon",
    "exploration_final_eps": "agent.epsilon_schedule.floor",
    "exploration_fraction": "agent.epsilon_schedule.until",
    "n_sampled_goal": "agent.relabel",
    "eval_freq": "eval.every",
    "n_eval_episodes": "eval.episodes",
    "reward_threshold": "stop_at",
    "save_freq": "log.keep_every",
    "tensorboard_log": "log.tensorboard",
    "env_kwargs": "env.kwargs",
    "env_wrapper": "env.wrappers",
}
"""Where there are two, they belong to different agents."""


def our_name(path: str, known: Collection[str]) -> str | None:
    """The `known` setting that does the job of the innermost of their names in a dotted path."""
    for name in reversed(path.split(".")):
        for ours in OURS.get(name, "").split():
            if ours in known:
                return ours
    return None
