"""Gaussian process regression, cheap enough to fit again for every proposal.

The kernel is Matérn 5/2 with automatic relevance determination (ARD): its squared distance is a weighted sum over the
groups of `Features`, where a group is the columns that encode one aspect of one parameter, such as its order.
Its constant mean and its signal variance are profiled out, as in ordinary kriging.

The weights and the noise have a hierarchical log-normal prior, in which the groups of one aspect share a factor. So
the model learns whether each parameter is smooth or rugged, and what it has seen of some parameters shapes its guess
for the rest. Each fit takes a few RMSProp steps towards the maximum a posteriori, from where the last one ended.

The formulas are those of Rasmussen and Williams, Gaussian Processes for Machine Learning, with K the kernel matrix
plus noise, L its Cholesky factor, and alpha = K⁻¹ (targets - mean).
"""

import numpy as np
from scipy.linalg import blas, block_diag, lapack
from scipy.special import ndtr

from autotune.search.models.features import Features

_PRIOR_DISTANCE = 0.7  # the mean squared distance between two random points, under the prior
_PRIOR_NOISE, _MIN_NOISE = 0.015, 1e-4  # as fractions of the signal variance
_GROUP_SIGMA, _ASPECT_SIGMA, _NOISE_SIGMA = 1.2, 0.8, 1.5  # the prior's standard deviations, in logarithms
_LEARNING_RATE, _DECAY, _EPSILON = 0.25, 0.8, 0.3  # of RMSProp
# A fit takes RMSProp steps for each new point: fewer if it is large, since a step then costs more and changes less.
_STEPS_PER_POINT, _SMALL_FIT, _MAX_STEPS = 2, 45, 12


def expected_improvement(gain: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """Returns E[max(X, 0)] for normal X with mean `gain` and standard deviation `deviation`."""
    z = gain.astype(float) / deviation
    return deviation * (z * ndtr(z) + np.exp(-z * z / 2) / np.sqrt(2 * np.pi))


class GaussianProcess:
    """A surrogate model of targets over points, where higher is better. Call `fit` before anything else."""

    def __init__(self, features: Features) -> None:
        self._features = features
        # The logarithms of the groups' weights, and then that of the noise, are `_prior_mean + _loadings @ _factors`.
        # The factors are standard normal under the prior: one for each group, each aspect, and the noise.
        self._prior_mean = np.log(np.append(features.prior_weights * _PRIOR_DISTANCE, _PRIOR_NOISE))
        by_aspect = features.aspects[:, None] == np.unique(features.aspects)
        self._loadings = block_diag(
            np.hstack([_GROUP_SIGMA * np.eye(len(by_aspect)), _ASPECT_SIGMA * by_aspect]), _NOISE_SIGMA
        )
        self._factors = np.zeros(self._loadings.shape[1])
        self._mean_square = np.zeros_like(self._factors)  # RMSProp's running mean of the squared gradient
        self._steps = self._fitted_points = 0
        self._steps_due = 0.0

    @property
    def log_weights(self) -> np.ndarray:
        """The hyperparameters: the logarithm of each group's weight, and then that of the noise."""
        return self._prior_mean + self._loadings @ self._factors

    def fit(self, points: np.ndarray, targets: np.ndarray) -> None:
        """Conditions the model on one target for each point, and moves the hyperparameters on for the next fit."""
        features = self._features(points)
        new_points, self._fitted_points = max(len(points) - self._fitted_points, 1), len(points)
        self._steps_due += _STEPS_PER_POINT * new_points * min(_SMALL_FIT / len(points), 1) ** 2
        steps, self._steps_due = divmod(self._steps_due, 1)
        if not steps:
            self._condition(features, targets, self.log_weights)
        for _ in range(min(int(steps), _MAX_STEPS)):
            slopes = self._condition(features, targets, self.log_weights)
            gradient = self._log_likelihood_gradient(slopes) @ self._loadings - self._factors
            self._steps += 1
            self._mean_square += (1 - _DECAY) * (gradient**2 - self._mean_square)
            unbiased = self._mean_square / (1 - _DECAY**self._steps)
            self._factors += _LEARNING_RATE * gradient / (np.sqrt(unbiased) + _EPSILON)
            self._factors[-1] = max(self._factors[-1], np.log(_MIN_NOISE / _PRIOR_NOISE) / _NOISE_SIGMA)

    def mean(self, points: np.ndarray) -> np.ndarray:
        """Returns the posterior mean at each point."""
        return self._mean + self._covariance(points) @ self._alpha

    def predict(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the posterior mean and standard deviation at each point, without the noise."""
        covariance = self._covariance(points)
        whitened = blas.strmm(1.0, self._l_inverse, covariance.T, lower=True)
        explained = np.einsum("ij,ij->j", whitened, whitened)
        return self._mean + covariance @ self._alpha, np.sqrt(self._variance * np.maximum(1 - explained, 1e-5))

    def expected_improvement(self, points: np.ndarray, margin: float) -> np.ndarray:
        """Returns by how much each point is expected to exceed the incumbent and a `margin` ξ that favours exploring.

        The incumbent is the best posterior mean among the trials, not the best target, which discounts a lucky one.
        """
        mean, deviation = self.predict(points)
        return expected_improvement(mean - self._incumbent - margin, deviation)

    def _covariance(self, points: np.ndarray) -> np.ndarray:
        return _matern(_distances(self._features(points) * self._inverse_lengths, self._inputs))

    def _condition(self, features: np.ndarray, targets: np.ndarray, log_weights: np.ndarray) -> np.ndarray:
        """Computes the posterior, and returns how fast each entry of K falls with its squared distance."""
        weights = np.exp(log_weights)
        inverse_lengths, noise = np.sqrt(weights[self._features.groups]), weights[-1]
        inputs = features * inverse_lengths
        distances = _distances(inputs, inputs)
        kernel = _matern(distances)
        np.fill_diagonal(kernel, 1 + noise)
        cholesky = lapack.dpotrf(kernel.T, lower=True, overwrite_a=True)[0]
        l_inverse = lapack.dtrtri(cholesky, lower=True, overwrite_c=True)[0]
        # The mean (by generalised least squares) and the variance that maximise the likelihood have closed forms.
        whitened_ones = l_inverse.sum(axis=1)  # L⁻¹ 1
        mean = whitened_ones @ (l_inverse @ targets) / (whitened_ones @ whitened_ones)
        alpha = l_inverse @ (targets - mean) @ l_inverse
        variance = alpha @ (targets - mean) / len(targets) + 1e-9
        self._mean, self._variance, self._noise = float(mean), float(variance), float(noise)
        self._incumbent = float((targets - noise * alpha).max())  # of the posterior means at the trials
        self._inverse_lengths, self._inputs = inverse_lengths.astype(np.float32), inputs.astype(np.float32)
        self._l_inverse, self._alpha = l_inverse.astype(np.float32), alpha.astype(np.float32)
        distances = distances.astype(np.float32)
        return 5 / 3 * (1 + distances) * np.exp(-distances)

    def _log_likelihood_gradient(self, slopes: np.ndarray) -> np.ndarray:
        """Returns the log likelihood's slope in each log weight θ: ½ tr((alpha alphaᵀ / variance - K⁻¹) ∂K/∂θ)."""
        inputs, noise = self._inputs, self._noise
        # The chain rule, by K's entries (doubled), then by their squared distances, then by each column's log weight.
        by_kernel = np.outer(self._alpha, self._alpha / self._variance) - self._l_inverse.T @ self._l_inverse
        by_distance = by_kernel * slopes
        np.fill_diagonal(by_distance, 0)  # its terms cancel, and would swamp the others in single precision
        by_column = ((by_distance @ inputs) * inputs).sum(axis=0) - by_distance.sum(axis=1) @ inputs**2
        return np.append(np.bincount(self._features.groups, by_column), noise * np.trace(by_kernel) / 2)


def _distances(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Returns √10 times each distance, which is what Matérn's formula takes."""
    squares = left @ (-20 * right.T)
    squares += 10 * np.square(left).sum(axis=1)[:, None]
    squares += 10 * np.square(right).sum(axis=1)
    return np.sqrt(np.clip(squares, 0, 900, out=squares), out=squares)  # the ceiling keeps slow denormals out


def _matern(distances: np.ndarray) -> np.ndarray:
    kernel = distances / 3
    kernel += 1
    kernel *= distances
    kernel += 1
    kernel *= np.exp(-distances)
    return kernel
