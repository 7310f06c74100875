"""A Gaussian process that is cheap enough to fit again for every proposal.

The kernel is exp(-Σ weight · squared distance) over the groups of `Features`. The weights and the noise are carried
from one fit to the next, and climb their posterior a step at a time, which reuses the fit's own factorisation.
"""

import numpy as np
from scipy.linalg import blas, lapack
from scipy.special import ndtr, ndtri

from autotune.search.models.features import Features

MAX_TRIALS = 256  # that a model is fitted to
_ROUGHNESS = 1.5  # the prior's mean exponent between two random points
_NOISE, _LEAST_NOISE = 0.03, 1e-4  # as fractions of the signal's variance
_WEIGHT_SPREAD, _NOISE_SPREAD = 1.0, 1.5  # the priors' standard deviations, in logarithms
_STEP, _MEMORY, _DAMPING = 0.25, 0.8, 0.3  # of RMSProp
_MARGIN = 0.2  # of merit: a smaller gain is not worth a trial
_FIRST_STEPS = 12  # at most, where a model starts on a long history
_SETTLED_STEPS, _FITS_PER_STEP = 48, 4  # after so many steps, one more trial moves the weights little


def merits(ranks: np.ndarray) -> np.ndarray:
    """Ranks as normal scores, higher is better."""
    return -ndtri((ranks + 0.5) / len(ranks))


def telling(ranks: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The trials to fit a model to: all of a short history, and of a long one the best and a sample of the rest."""
    order = np.argsort(ranks, kind="stable")
    if len(order) <= MAX_TRIALS:
        return order
    half = MAX_TRIALS // 2
    return np.concatenate([order[:half], rng.choice(order[half:], half, replace=False)])


def expected_improvement(gain: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    z = gain.astype(float) / deviation
    return deviation * (z * ndtr(z) + np.exp(-z * z / 2) / np.sqrt(2 * np.pi))


class GaussianProcess:
    def __init__(self, features: Features) -> None:
        self._features = features
        self._prior = np.log(np.append(features.shares * _ROUGHNESS, _NOISE))
        self._precision = np.append(np.full(len(features.shares), _WEIGHT_SPREAD), _NOISE_SPREAD) ** -2
        self._logs = self._prior.copy()  # of the weights, then of the noise
        self._squared_slope = np.zeros_like(self._prior)
        self._fits = self._steps = 0

    def fit(self, points: np.ndarray, values: np.ndarray) -> None:
        features = self._features(points)
        self._fits += 1
        for _ in range(1 if self._steps else min(1 + len(points) // 8, _FIRST_STEPS)):
            kernel = self._condition(features, values)
            if self._steps >= _SETTLED_STEPS and self._fits % _FITS_PER_STEP:
                return
            slope = self._slope(kernel) - (self._logs - self._prior) * self._precision
            self._steps += 1
            self._squared_slope += (1 - _MEMORY) * (slope**2 - self._squared_slope)
            self._logs += _STEP * slope / (np.sqrt(self._squared_slope / (1 - _MEMORY**self._steps)) + _DAMPING)
            self._logs[-1] = max(self._logs[-1], np.log(_LEAST_NOISE))

    def predict(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and the standard deviation."""
        covariance = _kernel(self._features(points) * self._stretch, self._known)
        whitened = blas.strmm(1.0, self._whitener, covariance.T, lower=True)
        explained = np.einsum("ij,ij->j", whitened, whitened)
        return self._mean + covariance @ self._dual, np.sqrt(self._variance * np.maximum(1 - explained, 1e-5))

    def promise(self, points: np.ndarray) -> np.ndarray:
        """The expected improvement on the best trial, whose luck is discounted where trials are noisy."""
        mean, deviation = self.predict(points)
        return expected_improvement(mean - self._best - _MARGIN, deviation)

    def _condition(self, features: np.ndarray, values: np.ndarray) -> np.ndarray:
        """Solves at the present weights, and gives the kernel matrix."""
        weights = np.exp(self._logs)
        stretch, noise = np.sqrt(weights[self._features.groups]), weights[-1]
        known = features * stretch
        kernel = _kernel(known, known)
        noisy = kernel.T.copy("F")
        np.fill_diagonal(noisy, 1 + noise)
        factor = lapack.dpotrf(noisy, lower=True, overwrite_a=True)[0]
        whitener = lapack.dtrtri(factor, lower=True, overwrite_c=True)[0]
        # The mean and the variance have closed forms.
        ones = whitener.sum(axis=1)
        mean = ones @ (whitener @ values) / (ones @ ones)
        dual = whitener @ (values - mean) @ whitener
        variance = dual @ (values - mean) / len(values) + 1e-9
        self._mean, self._variance, self._best = float(mean), float(variance), float((values - noise * dual).max())
        self._stretch, self._known = stretch.astype(np.float32), known.astype(np.float32)
        self._whitener, self._dual = whitener.astype(np.float32), dual.astype(np.float32)
        return kernel.astype(np.float32)

    def _slope(self, kernel: np.ndarray) -> np.ndarray:
        """Of the log likelihood, along `_logs`."""
        known, noise = self._known, np.exp(self._logs[-1])
        surprise = np.outer(self._dual, self._dual / self._variance) - self._whitener.T @ self._whitener
        pull = surprise * kernel
        np.fill_diagonal(pull, 0)  # its terms cancel, and would swamp the others in single precision
        by_column = ((pull @ known) * known).sum(axis=0) - pull.sum(axis=1) @ known**2
        return np.append(np.bincount(self._features.groups, by_column), noise * np.trace(surprise) / 2)


def _kernel(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    exponent = left @ (2 * right.T)
    exponent -= np.square(left).sum(axis=1)[:, None]
    exponent -= np.square(right).sum(axis=1)
    return np.exp(np.maximum(exponent, -30, out=exponent), out=exponent)  # the floor keeps slow denormals out
