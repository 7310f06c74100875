import numpy as np
from scipy.stats import multivariate_normal

from autotune.search.models.features import Aspect, Features
from autotune.search.models.gaussian_process import GaussianProcess
from search_spaces.parameters import Choice, Integer, Real
from search_spaces.space import Space


def test_the_gaussian_process_agrees_with_the_textbook_formulas():
    coordinates = Space({"x": Real(0, 1), "kind": Choice([*"abc"])}).coordinates
    rng, features = np.random.default_rng(0), Features(coordinates)
    points, elsewhere = coordinates.uniform(rng, 30), coordinates.uniform(rng, 5)
    values = np.sin(5 * points[:, 0]) + points[:, 1] + rng.normal(0, 0.1, 30)
    process = GaussianProcess(features)

    def textbook(logs):
        """The likelihood at its best mean and variance, and the prediction."""
        rows, weights = features(np.vstack([points, elsewhere])).astype(float), np.exp(logs)
        r = np.sqrt((rows[:, None] - rows[:30]) ** 2 @ (2 * weights[features.groups]))
        kernel = (1 + 5**0.5 * r + 5 * r**2 / 3) * np.exp(-(5**0.5) * r)
        inverse = np.linalg.inv(noisy := kernel[:30] + weights[-1] * np.eye(30))
        residuals = values - (mean := (inverse @ values).sum() / inverse.sum())
        variance, cross = residuals @ inverse @ residuals / 30, kernel[30:]
        deviation = np.sqrt(variance * (1 - np.diag(cross @ inverse @ cross.T)))
        return (
            multivariate_normal(cov=variance * noisy).logpdf(residuals),
            mean + cross @ inverse @ residuals,
            deviation,
        )

    logs, steps = process.log_weights, 1e-4 * np.eye(3)
    gradient = process._log_likelihood_gradient(process._condition(features(points), values, logs))
    assert np.allclose(process.predict(elsewhere), textbook(logs)[1:], atol=1e-3)
    assert np.allclose(gradient, [(textbook(logs + h)[0] - textbook(logs - h)[0]) / 2e-4 for h in steps], atol=1e-2)


def test_it_learns_which_parameter_is_smooth_and_which_is_rugged():
    coordinates = Space({"smooth": Integer(0, 11), "rugged": Integer(0, 11)}).coordinates
    rng, features = np.random.default_rng(0), Features(coordinates)
    points = coordinates.uniform(rng, 40)
    process = GaussianProcess(features)
    process.fit(points, (points[:, 0] / 6) ** 2 + rng.normal(size=12)[points[:, 1].astype(int)])
    smooth, rugged = np.exp(process.log_weights[:-1][features.aspects == Aspect.IDENTITY])
    assert rugged > 10 * smooth
