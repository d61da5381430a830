"""The agents' functions as `purerl` exports them, able to take `separate_heads`."""

from purerl.agents import actor_critic, ppo, reinforce, trpo
from purerl.learning import learner
from purerl.learning.per_head import init_per_head, update_per_head

init_learner = init_per_head(learner.init_learner)
ppo_init = init_per_head(ppo.ppo_init)
reinforce_init = init_per_head(reinforce.reinforce_init)
actor_critic_update = update_per_head(actor_critic.actor_critic_update)
ppo_update = update_per_head(ppo.ppo_update)
reinforce_update = update_per_head(reinforce.reinforce_update)
trpo_update = update_per_head(trpo.trpo_update)
