"""The agents with replay once more, from their papers, in the manner of `naive`."""

import numpy as np

from tests.support.naive import Adam, gradient, network


def relu(x):
    return np.where(np.real(x) > 0, x, 0)


def normed_relu(x):
    return relu(x / np.sqrt((x * x).mean(-1, keepdims=True) + 1e-6))


class Replayer:
    """What the agents with a buffer share: the statistics of one rollout, and windows as lists of samples."""

    gamma, activation = 0.995, staticmethod(normed_relu)
    clip = 10

    def as_in_its_paper(self):
        """Nothing is normalised."""
        self.gamma, self.activation, self.mean, self.std, self.scale, self.clip = 0.99, relu, 0, 1, 1, np.inf
        self.is_paper = True

    def __init__(self, rollout):
        self.is_paper = False
        self.mean, self.std = rollout.observation.mean((0, 1)), rollout.observation.std((0, 1))
        self.scale, self.steps = 10 * np.sqrt(np.mean(rollout.reward**2)), 0

    def each(self, windows, key):
        """Samples are (x, action, rewards, discount, next x, next mask, noise, next noise)."""
        noise = np.random.default_rng(key).standard_normal((2, *windows.length.shape, 2))
        x, next_x = (
            np.clip((each - self.mean) / self.std, -self.clip, self.clip)
            for each in (windows.observation, windows.next_observation)
        )
        for batch, lengths in enumerate(windows.length):
            self.steps += 1
            samples = []
            for sample, n in enumerate(lengths):
                at = batch, sample
                reward = sum(self.gamma**k * self.paid(windows, at, k) for k in range(n))
                discount = 0 if windows.terminated[at] else self.gamma**n
                mask = None if windows.next_mask is None else windows.next_mask[at]
                action = windows.action[at][0]
                samples.append(
                    (x[at], action, reward, discount, next_x[at], mask, noise[0][at], noise[1][at])
                )
            yield samples

    def paid(self, windows, at, k):
        return windows.reward[at][k] / self.scale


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
        return network(theta, self.sizes, x, self.activation)

    def update(self, batches, key, rate, tau):
        def loss(theta, x, action, reward, discount, next_x, allowed, *_):
            picking = self.target if self.is_paper else self.q.theta
            best = max(np.flatnonzero(allowed), key=lambda a: self.values(picking, next_x)[a])
            y = reward + discount * self.values(self.target, next_x)[best]
            error = self.values(theta, x)[..., action[0]] - y
            is_clipped = self.is_paper & (np.abs(error.real) > 1)
            return np.where(is_clipped, 2 * error * np.sign(error.real) - 1, error**2)

        for batch in self.each(batches, key):
            descend_mean(self.q, loss, batch, rate)
            if not self.is_paper:
                self.target = tau * self.q.theta + (1 - tau) * self.target
            elif self.steps % 4 == 0:
                self.target = self.q.theta


class Twins(Replayer):
    def __init__(self, rollout, actor, critics, targets, actor_sizes, critic_sizes):
        super().__init__(rollout)
        self.actor, self.critics = Adam(actor, 0, 0, 0), [Adam(each, 0, 0, 0) for each in critics]
        self.targets, self.actor_sizes, self.critic_sizes = list(targets), actor_sizes, critic_sizes

    def q(self, theta, x, action):
        inputs = np.concatenate([np.broadcast_to(x, (*action.shape[:-1], len(x))), action], -1)
        return network(theta, self.critic_sizes, inputs, self.activation)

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

    def paid(self, windows, at, k):
        """The entropy at the first state is no part of its Q."""
        alpha = np.exp(self.log_alpha.theta[0])
        return super().paid(windows, at, k) + (alpha * windows.extras["entropy"][at][k] if k else 0)

    def draw(self, theta, x, noise):
        outputs = network(theta, self.actor_sizes, x, relu)
        mean, std = outputs[..., :2], np.exp(-1.5 + 3.5 * np.tanh(outputs[..., 2:] + 0.3))
        u = mean + std * noise
        density = np.exp(-((u - mean) ** 2) / (2 * std**2)) / (std * np.sqrt(2 * np.pi))
        return np.tanh(u), np.log(density * np.cosh(u) ** 2).sum(-1)

    def judged(self, thetas, x, action):
        first, second = (self.q(theta, x, action).mean(-1) for theta in thetas)
        climbs_minimum = self.is_paper and type(self) is SAC
        return np.where(first.real < second.real, first, second) if climbs_minimum else (first + second) / 2

    def critic_loss(self, theta, x, action, reward, discount, next_x, _, __, noise):
        next_action, log_prob = self.draw(self.actor.theta, next_x, noise)
        both = [self.q(target, next_x, next_action)[0] for target in self.targets]
        next_q = self.optimism * np.mean(both) + (1 - self.optimism) * min(both)
        y = reward + discount * (next_q - self.alpha * log_prob)
        return (self.q(theta, x, action)[..., 0] - y) ** 2

    def update(self, batches, key, rate, tau, aim):
        def actor_loss(theta, x, *rest):
            action, log_prob = self.draw(theta, x, rest[-2])
            weight = self.alpha * (1 if self.is_paper else 3)
            return weight * log_prob - self.judged([each.theta for each in self.critics], x, action)

        def temperature_loss(log_alpha, x, *rest):
            return -log_alpha[..., 0] * (self.draw(self.actor.theta, x, rest[-2])[1] + aim)

        for batch in self.each(batches, key):
            self.alpha = np.exp(self.log_alpha.theta[0])
            for critic in self.critics:
                descend_mean(critic, self.critic_loss, batch, rate)
            if self.steps % 2 or self.is_paper:
                descend_mean(self.log_alpha, temperature_loss, batch, rate)
                descend_mean(self.actor, actor_loss, batch, rate)
            self.follow(tau)


class TQC(SAC):
    """Algorithm 1 of Kuznetsov et al. (2020)."""

    dropped, kappa = 1, 0

    def critic_loss(self, theta, x, action, reward, discount, next_x, _, __, noise):
        next_action, log_prob = self.draw(self.actor.theta, next_x, noise)
        atoms = sorted(z for target in self.targets for z in self.q(target, next_x, next_action))
        kept, quantiles = atoms[: len(atoms) - 2 * self.dropped], self.q(theta, x, action)
        fractions = (2 * np.arange(1, quantiles.shape[-1] + 1) - 1) / (2 * quantiles.shape[-1])
        total = 0
        for z in kept:
            u = reward + discount * (z - self.alpha * log_prob) - quantiles
            huber = u * np.sign(u.real) - self.kappa / 2
            if self.kappa:
                huber = np.where(np.abs(u.real) <= self.kappa, u * u / (2 * self.kappa), huber)
            total = total + (np.abs(fractions - (u.real < 0)) * huber).mean(-1)
        return total / len(kept)
