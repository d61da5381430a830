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
        p, q = self.policy(old, rollout, step), self.policy(theta, rollout, step)
        if self.choices:
            return (p[p > 0] * np.log(p[p > 0] / q[..., p > 0])).sum(-1)
        return (np.log(q[1] / p[1]) + (p[1] ** 2 + (p[0] - q[0]) ** 2) / (2 * q[1] ** 2) - 0.5).sum(-1)

    def mean_kl(self, old, theta, rollout):
        return sum(self.kl(old, theta, rollout, step) for step in steps_of(rollout)) / len(steps_of(rollout))

    def advantages(self, rollout, lam):
        """Each step's GAE(λ) and value target. With `lam` None, the plain return is both."""
        advantage, target, later = {}, {}, np.zeros(rollout.reward.shape[1])
        for step in reversed(steps_of(rollout)):
            reward = rollout.reward[step] / self.normalised.scale
            if rollout.terminated[step] or rollout.truncated[step]:
                later[step[1]] = 0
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


def ppo(agent, rollout, key, *, rate, size, epochs=10, epsilon=0.2, beta=None, target_kl=np.inf, lam=0.95):
    """Algorithm 1 of Schulman et al. (2017). Returns the epochs that it took, and the KL that it came to."""
    agent.normalised.take_in(rollout)
    old, (advantage, target) = agent.actor.theta, agent.advantages(rollout, lam)
    advantage = standardised(advantage)

    def loss(theta, step):
        ratio = agent.probability(theta, rollout, step) / agent.probability(old, rollout, step)
        if beta is not None:
            return -ratio * advantage[step] + beta * agent.kl(old, theta, rollout, step)
        return -smaller(ratio * advantage[step], clip(ratio, 1 - epsilon, 1 + epsilon) * advantage[step])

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


def reinforce(agent, rollout, key, *, rate, size):
    """Sutton and Barto's sections 13.3 and 13.4, in mini-batches."""
    agent.normalised.take_in(rollout)
    returns, _ = agent.advantages(rollout, None)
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
    agent.normalised.take_in(rollout)
    old, (advantage, target), steps = agent.actor.theta, agent.advantages(rollout, 0.95), steps_of(rollout)
    advantage = standardised(advantage)

    def surrogate(theta):
        ratios = {s: agent.probability(theta, rollout, s) / agent.probability(old, rollout, s) for s in steps}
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


def relu(x):
    return np.where(np.real(x) > 0, x, 0)


def normed_relu(x):
    return relu(x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6))


class Replayer:
    """What the agents with a buffer share: the statistics of one rollout, and batches as lists of samples."""

    def __init__(self, rollout):
        self.mean, self.std = rollout.observation.mean((0, 1)), rollout.observation.std((0, 1))
        self.scale, self.steps = 10 * np.sqrt(np.mean(rollout.reward**2)), 0

    def each(self, batches, key):
        """Samples are (x, action, reward, discount, next x, next mask, noise, next noise)."""
        noise = np.random.default_rng(key).standard_normal((2, *batches.action.shape))
        x, next_x = (
            np.clip((each - self.mean) / self.std, -10, 10)
            for each in (batches.observation, batches.next_observation)
        )
        masks = batches.reward if batches.next_mask is None else batches.next_mask
        for columns in zip(
            x,
            batches.action,
            batches.reward / self.scale,
            batches.discount,
            next_x,
            masks,
            *noise,
            strict=True,
        ):
            self.steps += 1
            yield list(zip(*columns, strict=True))


def descend_mean(optimizer, loss, samples, rate):
    optimizer.step(
        gradient(lambda at: sum(loss(at, *each) for each in samples) / len(samples), optimizer.theta), rate
    )


class DQN(Replayer):
    """Algorithm 1 of Mnih et al. (2015), with the target of van Hasselt et al. (2016), moved by τ."""

    def __init__(self, rollout, theta, target, sizes):
        super().__init__(rollout)
        self.q, self.target, self.sizes = Adam(theta, 0, 0, 0), target, sizes

    def values(self, theta, x):
        return network(theta, self.sizes, x, normed_relu)

    def update(self, batches, key, rate, tau):
        def loss(theta, x, action, reward, discount, next_x, allowed, *_):
            best = max(np.flatnonzero(allowed), key=lambda a: self.values(self.q.theta, next_x)[a])
            y = reward + discount * self.values(self.target, next_x)[best]
            return (self.values(theta, x)[..., action[0]] - y) ** 2

        for batch in self.each(batches, key):
            descend_mean(self.q, loss, batch, rate)
            self.target = tau * self.q.theta + (1 - tau) * self.target


class Twins(Replayer):
    def __init__(self, rollout, actor, critics, targets, actor_sizes, critic_sizes):
        super().__init__(rollout)
        self.actor, self.critics = Adam(actor, 0, 0, 0), [Adam(each, 0, 0, 0) for each in critics]
        self.targets, self.actor_sizes, self.critic_sizes = list(targets), actor_sizes, critic_sizes

    def q(self, theta, x, action):
        inputs = np.concatenate([np.broadcast_to(x, (*action.shape[:-1], len(x))), action], -1)
        return network(theta, self.critic_sizes, inputs, normed_relu)

    def follow(self, tau):
        self.targets = [
            tau * c.theta + (1 - tau) * t for c, t in zip(self.critics, self.targets, strict=True)
        ]


class TD3(Twins):
    """Algorithm 1 of Fujimoto et al. (2018)."""

    def act(self, theta, x):
        return np.tanh(network(theta, self.actor_sizes, x, relu))

    def update(self, batches, key, rate, tau):
        def critic_loss(theta, x, action, reward, discount, next_x, _, __, noise):
            next_action = np.clip(
                self.act(self.target_actor, next_x) + np.clip(0.2 * noise, -0.5, 0.5), -1, 1
            )
            y = reward + discount * min(self.q(target, next_x, next_action)[0] for target in self.targets)
            return (self.q(theta, x, action)[..., 0] - y) ** 2

        def actor_loss(theta, x, *_):
            return -self.q(self.critics[0].theta, x, self.act(theta, x))[..., 0]

        for batch in self.each(batches, key):
            for critic in self.critics:
                descend_mean(critic, critic_loss, batch, rate)
            if self.steps % 2:
                descend_mean(self.actor, actor_loss, batch, rate)
                self.follow(tau)
                self.target_actor = tau * self.actor.theta + (1 - tau) * self.target_actor


class SAC(Twins):
    """Algorithm 1 of Haarnoja et al. (2018), with the critics' mean mixed into their minimum."""

    def draw(self, theta, x, noise):
        outputs = network(theta, self.actor_sizes, x, relu)
        mean, std = outputs[..., :2], np.exp(-1.5 + 3.5 * np.tanh(outputs[..., 2:] + 0.3))
        u = mean + std * noise
        density = np.exp(-((u - mean) ** 2) / (2 * std**2)) / (std * np.sqrt(2 * np.pi))
        return np.tanh(u), np.log(density * np.cosh(u) ** 2).sum(-1)

    def judged(self, thetas, x, action):
        return sum(self.q(theta, x, action).mean(-1) for theta in thetas) / 2

    def critic_loss(self, theta, x, action, reward, discount, next_x, _, __, noise):
        next_action, log_prob = self.draw(self.actor.theta, next_x, noise)
        both = [self.q(target, next_x, next_action)[0] for target in self.targets]
        next_q = self.optimism * np.mean(both) + (1 - self.optimism) * min(both)
        y = reward + discount * (next_q - self.alpha * log_prob)
        return (self.q(theta, x, action)[..., 0] - y) ** 2

    def update(self, batches, key, rate, tau, aim):
        def actor_loss(theta, x, *rest):
            action, log_prob = self.draw(theta, x, rest[-2])
            return self.alpha * log_prob - self.judged([each.theta for each in self.critics], x, action)

        def temperature_loss(log_alpha, x, *rest):
            return -log_alpha[..., 0] * (self.draw(self.actor.theta, x, rest[-2])[1] + aim)

        for batch in self.each(batches, key):
            self.alpha = np.exp(self.log_alpha.theta[0])
            for critic in self.critics:
                descend_mean(critic, self.critic_loss, batch, rate)
            if self.steps % 2:
                descend_mean(self.log_alpha, temperature_loss, batch, rate)
                descend_mean(self.actor, actor_loss, batch, rate)
            self.follow(tau)


class TQC(SAC):
    """Algorithm 1 of Kuznetsov et al. (2020)."""

    dropped = 1

    def critic_loss(self, theta, x, action, reward, discount, next_x, _, __, noise):
        next_action, log_prob = self.draw(self.actor.theta, next_x, noise)
        atoms = sorted(z for target in self.targets for z in self.q(target, next_x, next_action))
        kept, quantiles = atoms[: len(atoms) - 2 * self.dropped], self.q(theta, x, action)
        fractions = (2 * np.arange(1, quantiles.shape[-1] + 1) - 1) / (2 * quantiles.shape[-1])
        total = 0
        for z in kept:
            u = reward + discount * (z - self.alpha * log_prob) - quantiles
            huber = np.where(np.abs(u.real) <= 1, u * u / 2, u * np.sign(u.real) - 0.5)
            total = total + (np.abs(fractions - (u.real < 0)) * huber).mean(-1)
        return total / len(kept)
