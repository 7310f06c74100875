"""Gaussian process regression, cheap enough to fit again for every proposal.

The kernel is a squared exponential with automatic relevance determination (ARD): exp(-Σ weight · squared distance)
over the groups of `Features`, where a group is the columns that encode one aspect of one parameter, such as its order.
Its constant mean and its signal variance are profiled out, as in ordinary kriging.
The weights and the noise have log-normal priors. They are carried from one fit to the next, and each fit takes an
RMSProp step towards their maximum a posteriori, which reuses its own Cholesky factor.

The formulas are those of Rasmussen and Williams, Gaussian Processes for Machine Learning, with K the kernel matrix
plus noise, L its Cholesky factor, and alpha = K⁻¹ (targets - mean).
"""

import numpy as np
from scipy.linalg import blas, lapack
from scipy.special import ndtr

from autotune.search.models.features import Features

_PRIOR_EXPONENT = 1.5  # the kernel's mean exponent between two random points, under the prior
_PRIOR_NOISE, _MIN_NOISE = 0.03, 1e-4  # as fractions of the signal variance
_WEIGHT_SIGMA, _NOISE_SIGMA = 1.0, 1.5  # the priors' standard deviations, in logarithms
_LEARNING_RATE, _DECAY, _EPSILON = 0.25, 0.8, 0.3  # of RMSProp
_XI = 0.2  # expected improvement's exploration margin ξ, in targets that are normal scores
_FIRST_STEPS = 12  # the most RMSProp steps in the first fit, which takes one for every 8 trials
_CONVERGED_STEPS, _FITS_PER_STEP = 48, 4  # after 48 steps the weights move little, so only every 4th fit steps


def expected_improvement(gain: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """Returns E[max(X, 0)] for normal X with mean `gain` and standard deviation `deviation`."""
    z = gain.astype(float) / deviation
    return deviation * (z * ndtr(z) + np.exp(-z * z / 2) / np.sqrt(2 * np.pi))


class GaussianProcess:
    """A surrogate model of targets over points, where higher is better. Call `fit` before anything else."""

    def __init__(self, features: Features) -> None:
        self._features = features
        # The hyperparameters `theta` are the logarithms of the groups' weights, and then that of the noise.
        self._prior_mean = np.log(np.append(features.prior_weights * _PRIOR_EXPONENT, _PRIOR_NOISE))
        self._prior_precision = np.append(np.full(len(features.prior_weights), _WEIGHT_SIGMA), _NOISE_SIGMA) ** -2
        self._theta = self._prior_mean.copy()
        self._mean_square = np.zeros_like(self._theta)  # RMSProp's running mean of the squared gradient
        self._fits = self._steps = 0

    def fit(self, points: np.ndarray, targets: np.ndarray) -> None:
        """Conditions the model on one target for each point, and moves the hyperparameters on for the next fit."""
        features = self._features(points)
        self._fits += 1
        steps = 1 if self._steps else min(1 + len(points) // 8, _FIRST_STEPS)
        for _ in range(steps):
            kernel = self._condition(features, targets)
            if self._steps >= _CONVERGED_STEPS and self._fits % _FITS_PER_STEP:
                return
            gradient = self._log_likelihood_gradient(kernel) - (self._theta - self._prior_mean) * self._prior_precision
            self._steps += 1
            self._mean_square += (1 - _DECAY) * (gradient**2 - self._mean_square)
            unbiased = self._mean_square / (1 - _DECAY**self._steps)
            self._theta += _LEARNING_RATE * gradient / (np.sqrt(unbiased) + _EPSILON)
            self._theta[-1] = max(self._theta[-1], np.log(_MIN_NOISE))

    def predict(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Returns the posterior mean and standard deviation at each point, without the noise."""
        covariance = _kernel(self._features(points) * self._inverse_lengths, self._inputs)
        whitened = blas.strmm(1.0, self._l_inverse, covariance.T, lower=True)
        explained = np.einsum("ij,ij->j", whitened, whitened)
        return self._mean + covariance @ self._alpha, np.sqrt(self._variance * np.maximum(1 - explained, 1e-5))

    def expected_improvement(self, points: np.ndarray) -> np.ndarray:
        """Returns the acquisition value of each point.

        The incumbent is the best posterior mean among the trials, not the best target, which discounts a lucky one.
        """
        mean, deviation = self.predict(points)
        return expected_improvement(mean - self._incumbent - _XI, deviation)

    def _condition(self, features: np.ndarray, targets: np.ndarray) -> np.ndarray:
        """Computes the posterior at the present hyperparameters, and returns the kernel matrix without the noise."""
        weights = np.exp(self._theta)
        inverse_lengths, noise = np.sqrt(weights[self._features.groups]), weights[-1]
        inputs = features * inverse_lengths
        kernel = _kernel(inputs, inputs)
        noisy = kernel.T.copy("F")
        np.fill_diagonal(noisy, 1 + noise)
        cholesky = lapack.dpotrf(noisy, lower=True, overwrite_a=True)[0]
        l_inverse = lapack.dtrtri(cholesky, lower=True, overwrite_c=True)[0]
        # The mean (by generalised least squares) and the variance that maximise the likelihood have closed forms.
        whitened_ones = l_inverse.sum(axis=1)  # L⁻¹ 1
        mean = whitened_ones @ (l_inverse @ targets) / (whitened_ones @ whitened_ones)
        alpha = l_inverse @ (targets - mean) @ l_inverse
        variance = alpha @ (targets - mean) / len(targets) + 1e-9
        self._mean, self._variance = float(mean), float(variance)
        self._incumbent = float((targets - noise * alpha).max())  # of the posterior means at the trials
        self._inverse_lengths, self._inputs = inverse_lengths.astype(np.float32), inputs.astype(np.float32)
        self._l_inverse, self._alpha = l_inverse.astype(np.float32), alpha.astype(np.float32)
        return kernel.astype(np.float32)

    def _log_likelihood_gradient(self, kernel: np.ndarray) -> np.ndarray:
        """Returns the gradient of the log marginal likelihood: ½ tr((alpha alphaᵀ / variance - K⁻¹) ∂K/∂theta)."""
        inputs, noise = self._inputs, np.exp(self._theta[-1])
        # The chain rule, by K's entries (doubled), then by their exponents, then by each column's log weight.
        by_kernel = np.outer(self._alpha, self._alpha / self._variance) - self._l_inverse.T @ self._l_inverse
        by_exponent = by_kernel * kernel
        np.fill_diagonal(by_exponent, 0)  # its terms cancel, and would swamp the others in single precision
        by_column = ((by_exponent @ inputs) * inputs).sum(axis=0) - by_exponent.sum(axis=1) @ inputs**2
        return np.append(np.bincount(self._features.groups, by_column), noise * np.trace(by_kernel) / 2)


def _kernel(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    exponent = left @ (2 * right.T)
    exponent -= np.square(left).sum(axis=1)[:, None]
    exponent -= np.square(right).sum(axis=1)
    return np.exp(np.maximum(exponent, -30, out=exponent), out=exponent)  # the floor keeps slow denormals out
