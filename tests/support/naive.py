"""The agents once more, from their papers: one seed, one sample at a time, and no derivative.

Nothing here calls purerl. Gradients come from complex steps, which are exact to rounding: the imaginary part
of L(θ + ih) is h · L′(θ). Every function takes parameters with any leading axes, so that one call tries
a step in each parameter.
"""

from itertools import pairwise

import numpy as np

H = 1e-30


def gradient(loss, theta):
    return loss(theta + 1j * H * np.eye(len(theta))).imag / H


def smaller(a, b):
    return np.where(np.real(a) <= np.real(b), a, b)


def clip(x, low, high):
    return np.where(np.real(x) < low, low, np.where(np.real(x) > high, high, x))


def count(sizes):
    return sum((inputs + 1) * outputs for inputs, outputs in pairwise(sizes))


def network(theta, sizes, x, hidden=np.tanh):
    """The outputs `[..., K]` for one input."""
    for depth, (inputs, outputs) in enumerate(pairwise(sizes), start=2):
        weights = theta[..., : inputs * outputs].reshape(*theta.shape[:-1], inputs, outputs)
        x = (x[..., None] * weights).sum(-2) + theta[..., inputs * outputs : (inputs + 1) * outputs]
        theta = theta[..., (inputs + 1) * outputs :]
        x = x if depth == len(sizes) else hidden(x)
    return x


class Adam:
    def __init__(self, theta, m, v, steps):
        self.theta, self.m, self.v, self.steps = theta, m, v, steps

    def step(self, g, rate, longest=np.inf):
        g = g * longest / np.linalg.norm(g) if np.linalg.norm(g) > longest else g
        self.steps += 1
        self.m = 0.9 * self.m + 0.1 * g
        self.v = 0.999 * self.v + 0.001 * g * g
        m_hat, v_hat = self.m / (1 - 0.9**self.steps), self.v / (1 - 0.999**self.steps)
        self.theta = self.theta - rate * m_hat / (np.sqrt(v_hat) + 1e-8)


class Normalisers:
    """Keeps every observation and every running return that it was shown."""

    def __init__(self, envs, gamma):
        self.observations, self.returns, self.running, self.gamma = [], [], np.zeros(envs), gamma
        self.mean, self.std = 0, 1

    def take_in(self, rollout):
        for t, env in steps_of(rollout):
            self.observations.append(rollout.observation[t, env])
            self.running[env] = self.gamma * self.running[env] + rollout.reward[t, env]
            self.returns.append(self.running[env])
            if rollout.terminated[t, env] or rollout.truncated[t, env]:
                self.running[env] = 0
        self.mean, self.std = np.mean(self.observations, axis=0), np.std(self.observations, axis=0)
        self.scale = np.sqrt(np.var(self.returns) + (0.1 * np.mean(self.returns)) ** 2)

    def __call__(self, observation):
        return np.clip((observation - self.mean) / self.std, -10, 10)


def steps_of(rollout):
    return [step for step in np.ndindex(rollout.reward.shape) if rollout.valid is None or rollout.valid[step]]


class ActorCritic:
    """A tanh actor, categorical among `choices` or Gaussian in two parts, beside a critic."""

    def __init__(self, theta, hidden, choices, envs, gamma=0.99):
        self.choices, self.gamma = choices, gamma
        self.actor_sizes, self.critic_sizes = (3, *hidden, choices or 2), (3, *hidden, 1)
        split = count(self.actor_sizes) + (0 if choices else 2)
        self.actor, self.critic = (Adam(part, 0, 0, 0) for part in (theta[:split], theta[split:]))
        self.normalised = Normalisers(envs, gamma)

    @property
    def theta(self):
        return np.concatenate([self.actor.theta, self.critic.theta])

    def value(self, theta, observation):
        return network(theta, self.critic_sizes, self.normalised(observation))[..., 0]

    def policy(self, theta, rollout, step):
        """The probabilities of the allowed actions, or the mean and σ."""
        outputs = network(theta, self.actor_sizes, self.normalised(rollout.observation[step]))
        if not self.choices:
            return outputs, np.exp(theta[..., -2:])
        weights = np.exp(outputs) * (1 if rollout.mask is None else rollout.mask[step])
        return weights / weights.sum(-1, keepdims=True)

    def probability(self, theta, rollout, step):
        action = rollout.action[step]
        if self.choices:
            return self.policy(theta, rollout, step)[..., action[0]]
        mean, std = self.policy(theta, rollout, step)
        return (np.exp(-((action - mean) ** 2) / (2 * std**2)) / (std * np.sqrt(2 * np.pi))).prod(-1)

    def kl(self, old, theta, rollout, step):
        """`old` is either parameters, or each step's distribution."""
        p = old[step] if isinstance(old, dict) else self.policy(old, rollout, step)
        q = self.policy(theta, rollout, step)
        if self.choices:
            return (p[p > 0] * np.log(p[p > 0] / q[..., p > 0])).sum(-1)
        return (np.log(q[1] / p[1]) + (p[1] ** 2 + (p[0] - q[0]) ** 2) / (2 * q[1] ** 2) - 0.5).sum(-1)

    def mean_kl(self, old, theta, rollout):
        return sum(self.kl(old, theta, rollout, step) for step in steps_of(rollout)) / len(steps_of(rollout))

    def advantages(self, rollout, lam, bootstrap=False):
        """Each step's GAE(λ) and value target. With `lam` None, the plain return is both."""
        advantage, target, later = {}, {}, np.zeros(rollout.reward.shape[1])
        for step in reversed(steps_of(rollout)):
            reward = rollout.reward[step] / self.normalised.scale
            if rollout.terminated[step] or rollout.truncated[step]:
                later[step[1]] = 0
            if bootstrap and rollout.truncated[step] and not rollout.terminated[step]:
                later[step[1]] = self.value(self.critic.theta, rollout.next_observation[step])
            if lam is None:
                advantage[step] = target[step] = reward + self.gamma * later[step[1]]
            else:
                value = self.value(self.critic.theta, rollout.observation[step])
                future = (
                    0
                    if rollout.terminated[step]
                    else self.value(self.critic.theta, rollout.next_observation[step])
                )
                advantage[step] = reward + self.gamma * future - value + self.gamma * lam * later[step[1]]
                target[step] = advantage[step] + value
            later[step[1]] = advantage[step]
        return advantage, target

    def step_actor(self, loss, batch, size, rate):
        self.actor.step(
            gradient(lambda at: sum(loss(at, s) for s in batch) / size, self.actor.theta), rate, 0.5
        )

    def step_critic(self, rollout, target, batch, size, rate):
        def loss(theta):
            return (
                sum(0.5 * (self.value(theta, rollout.observation[s]) - target[s]) ** 2 for s in batch) / size
            )

        self.critic.step(gradient(loss, self.critic.theta), rate, 0.5)


def standardised(advantage):
    mean, std = np.mean(list(advantage.values())), np.std(list(advantage.values()))
    return {step: (each - mean) / (std + 1e-8) for step, each in advantage.items()}


def batches(rollout, size, key, epoch):
    steps = steps_of(rollout)
    order = [steps[index] for index in np.random.default_rng([key, epoch]).permutation(len(steps))]
    return [order[first : first + size] for first in range(0, len(order), size)]


def ppo(
    agent,
    rollout,
    key,
    *,
    rate,
    size,
    epochs=10,
    epsilon=0.2,
    beta=None,
    target_kl=np.inf,
    lam=0.95,
    magnet=None,
    pull=0,
    uniform=0,
):
    """Algorithm 1 of Schulman et al. (2017). Returns the epochs that it took, and the KL that it came to."""
    old, chance = (
        {step: acted(agent.actor.theta, rollout, step) for step in steps_of(rollout)}
        for acted in (agent.policy, agent.probability)
    )
    agent.normalised.take_in(rollout)
    advantage, target = agent.advantages(rollout, lam)
    advantage = standardised(advantage)

    def loss(theta, step):
        ratio = agent.probability(theta, rollout, step) / chance[step]
        if beta is not None:
            return -ratio * advantage[step] + beta * agent.kl(old, theta, rollout, step)
        clipped = -smaller(ratio * advantage[step], clip(ratio, 1 - epsilon, 1 + epsilon) * advantage[step])
        if magnet is None:
            return clipped
        return clipped + sum(
            weight * agent.kl({step: agent.policy(other, rollout, step)}, theta, rollout, step)
            for weight, other in ((pull, magnet), (uniform, 0 * magnet))
        )

    for epoch in range(epochs):
        for batch in batches(rollout, size, key, epoch):
            if lam is None:
                values = {s: agent.value(agent.critic.theta, rollout.observation[s]) for s in batch}
                advantage = standardised({s: target[s] - values[s] for s in batch})
            agent.step_actor(loss, batch, size, rate)
            agent.step_critic(rollout, target, batch, size, rate)
        if (kl := agent.mean_kl(old, agent.actor.theta, rollout)) > target_kl:
            break
    return epoch + 1, kl


def reinforce(agent, rollout, key, *, rate, size, bootstrap=False):
    """Sutton and Barto's sections 13.3 and 13.4, in mini-batches."""
    agent.normalised.take_in(rollout)
    returns, _ = agent.advantages(rollout, None, bootstrap)
    for batch in batches(rollout, size, key, 0):
        gain = {step: returns[step] for step in batch}
        if agent.critic.theta.size:
            gain = {s: gain[s] - agent.value(agent.critic.theta, rollout.observation[s]) for s in batch}
            agent.step_critic(rollout, returns, batch, size, rate)
        gain = standardised(gain)
        agent.step_actor(
            lambda at, s, gain=gain: -gain[s] * np.log(agent.probability(at, rollout, s)), batch, size, rate
        )


def actor_critic(agent, rollout, key, *, rate):
    """Sutton and Barto's section 13.5."""
    agent.normalised.take_in(rollout)
    (delta, target), steps = agent.advantages(rollout, 0), steps_of(rollout)

    def loss(theta, step):
        return (
            -(agent.gamma ** rollout.age[step])
            * delta[step]
            * np.log(agent.probability(theta, rollout, step))
        )

    agent.step_actor(loss, steps, len(steps), rate)
    agent.step_critic(rollout, target, steps, len(steps), rate)


def trpo(agent, rollout, key, *, rate, size, max_kl=0.01):
    """Appendix C of Schulman et al. (2015), with the KL's whole Hessian. Returns how often it backtracked."""
    chance = {step: agent.probability(agent.actor.theta, rollout, step) for step in steps_of(rollout)}
    agent.normalised.take_in(rollout)
    old, (advantage, target), steps = agent.actor.theta, agent.advantages(rollout, 0.95), steps_of(rollout)
    advantage = standardised(advantage)

    def surrogate(theta):
        ratios = {s: agent.probability(theta, rollout, s) / chance[s] for s in steps}
        return sum(ratios[step] * advantage[step] for step in steps) / len(steps)

    def kl_gradient(theta):
        return gradient(lambda at: agent.mean_kl(old, at, rollout), theta)

    nudges = 1e-5 * np.eye(len(old))
    hessian = np.array([kl_gradient(old + h) - kl_gradient(old - h) for h in nudges]) / 2e-5 + 0.1 * np.eye(
        len(old)
    )
    # Ten rounds of conjugate gradients find the best direction in the span of g, Hg, ..., H⁹g.
    g = gradient(surrogate, old)
    basis = g[:, None] / np.linalg.norm(g)
    for _ in range(9):
        basis = np.linalg.qr(np.column_stack([basis, hessian @ basis[:, -1]]))[0]
    direction = basis @ np.linalg.solve(basis.T @ hessian @ basis, basis.T @ g)
    longest = direction * np.sqrt(2 * max_kl / (direction @ hessian @ direction))
    for attempt in range(10):
        theta = old + 0.8**attempt * longest
        if agent.mean_kl(old, theta, rollout) <= max_kl and surrogate(theta) > surrogate(old):
            agent.actor.theta = theta
            break
    for epoch in range(10):
        for batch in batches(rollout, size, key, epoch):
            agent.step_critic(rollout, target, batch, size, rate)
    return attempt


def q_learning(q, rollout, *, rate=0.5, gamma=0.99):
    """Watkins's rule. Steps of one rollout that share an entry take the mean of their errors."""
    errors = {}
    for step in steps_of(rollout):
        state, action, after = (
            rollout.observation[step].argmax(),
            rollout.action[step][0],
            rollout.next_observation[step].argmax(),
        )
        best = (
            0
            if rollout.terminated[step]
            else max(q[after, a] for a in range(q.shape[1]) if rollout.next_mask[step][a])
        )
        errors.setdefault((state, action), []).append(rollout.reward[step] + gamma * best - q[state, action])
    for entry, each in errors.items():
        q[entry] += rate * np.mean(each)
    return np.mean(np.abs(np.concatenate(list(errors.values()))))
