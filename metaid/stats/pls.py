"""PLS, PLS-DA, OPLS and OPLS-DA, with the figures of merit that ropls defines."""

from functools import partial

import numpy as np
from sklearn.cross_decomposition import PLSRegression

from metaid.core.columns import FloatArray, IntArray
from metaid.core.errors import InputError
from metaid.stats.preprocess import Prepared
from metaid.stats.result import MethodResult, numbered
from metaid.stats.settings import Model
from metaid.stats.study import Study
from metaid.stats.validation import Learner, Validation, validate

MOST_COMPONENTS = 10  # as in ropls
Q2_PER_COMPONENT = 0.025  # the least gain from a component; 0.02 can be due to the draw of the folds alone
FOLDS = 7  # as in ropls
PERMUTATIONS = 1000
MOST_IN_DOUBLE = 2_000_000  # values; larger tables are cross-validated in single precision, which is twice as fast


def pls(study: Study, data: Prepared, model: Model, jobs: int | None) -> MethodResult:
    """Fit PLS regression to a numeric response, or PLS-DA to classes. A feature's importance is its VIP."""
    response = study.outcome
    fewest = max(1, len(response.classes) - 1)
    count, validation = _validate(study, data, model, fewest, model.components, jobs)
    x = data.x
    y = response.targets().T
    y = y - y.mean(axis=0)
    # A second component is fitted for the plots even where the model has one.
    fit = PLSRegression(max(2, count), scale=False, tol=1e-12, max_iter=5000).fit(x, y)
    scores, loadings = fit.x_scores_, fit.x_loadings_
    sizes = (scores**2).sum(axis=0)
    explained_x = sizes * (loadings**2).sum(axis=0) / (x**2).sum()
    explained_y = (sizes * (fit.y_loadings_**2).sum(axis=0))[:count]
    features = {"vip": _vip(fit.x_weights_[:, :count], explained_y, data), **numbered("p", loadings)}
    return MethodResult(
        "PLS-DA" if response.classes else "PLS regression",
        {"components": count, **_fit_figures(y, explained_x[:count].sum(), explained_y.sum(), count)},
        numbered("t", scores),
        features | _s_plot(data.levels, scores[:, 0]),
        explained_x[:2],
        validation,
    )


def opls(study: Study, data: Prepared, model: Model, jobs: int | None) -> MethodResult:
    """Fit OPLS to a numeric response, or OPLS-DA to two classes. A feature's importance is its predictive VIP.

    With one response, OPLS predicts exactly as PLS with the same total number of components, so it is validated as PLS.
    """
    fixed = model.orthogonal + 1 if model.orthogonal else None
    count, validation = _validate(study, data, model, 2, fixed, jobs)
    y = study.outcome.values - study.outcome.values.mean()
    scores, loadings = fit_opls(data.x, y, count - 1)
    sizes = (scores**2).sum(axis=0)
    explained_x = sizes * (loadings**2).sum(axis=0) / (data.x**2).sum()
    explained_y = (y @ scores[:, 0]) ** 2 / sizes[0]
    features = {
        "vip": _vip(loadings[:, :1], np.ones(1), data),
        "p1": loadings[:, 0],
        **numbered("p_ortho", loadings[:, 1:]),
        "vip_ortho": _vip(loadings[:, 1:], explained_x[1:], data),
    }
    return MethodResult(
        "OPLS-DA" if study.outcome.classes else "OPLS regression",
        {"orthogonal_components": count - 1, **_fit_figures(y, explained_x.sum(), explained_y, count)},
        {"t1": scores[:, 0], **numbered("t_ortho", scores[:, 1:])},
        features | _s_plot(data.levels, scores[:, 0]),
        explained_x[:2],
        validation,
    )


def fit_opls(x: FloatArray, y: FloatArray, orthogonal: int) -> tuple[FloatArray, FloatArray]:
    """The OPLS scores and loadings of centred data: the predictive component first, then the orthogonal ones."""
    weight = x.T @ y
    weight /= np.linalg.norm(weight)

    def component(direction: FloatArray) -> tuple[FloatArray, FloatArray]:
        score = x @ direction
        return score, x.T @ score / (score @ score)

    removed = []
    for _ in range(orthogonal):
        loading = component(weight)[1]
        direction = loading - (weight @ loading) * weight
        removed.append(component(direction / np.linalg.norm(direction)))
        x = x - np.outer(*removed[-1])
    scores, loadings = zip(component(weight), *removed, strict=True)
    return np.column_stack(scores), np.column_stack(loadings)


def predict_pls(x_train: FloatArray, targets: FloatArray, x_test: FloatArray, fewest: int, most: int) -> FloatArray:
    """Predictions with each number of components from `fewest` to `most`, for many responses at once.

    This is NIPALS written in terms of the samples' inner products, which all responses share, so a further response
    costs nothing per feature. Shapes are those of `Learner.predict`; `x_train` is centred.
    """
    versions, columns, n = targets.shape
    mean = targets.mean(axis=2, keepdims=True)
    residual: FloatArray = targets - mean
    if x_train.size > MOST_IN_DOUBLE:
        x_train, residual, x_test = (values.astype(np.float32) for values in (x_train, residual, x_test))
    products = np.hstack([x_train @ x_train.T, x_train @ x_test.T])
    floor = 1e-10 * np.trace(products) * np.linalg.norm(targets, axis=(1, 2))
    scores = np.empty((versions, most, products.shape[1]), products.dtype)  # of unit length over the training samples
    predictions = np.empty((versions, most, columns, len(x_test)))
    for index in range(most):
        score = (residual.reshape(-1, n) @ products).reshape(versions, columns, -1)
        if columns > 1:
            score = np.linalg.eigh(score[..., :n] @ residual.mT).eigenvectors[:, None, :, -1] @ score
        earlier = scores[:, :index]
        score -= (score[..., :n] @ earlier[..., :n].mT) @ earlier
        length = np.linalg.norm(score[:, 0, :n], axis=1)
        score /= np.where(length > floor, length, np.inf)[:, None, None]  # zero once nothing is left to explain
        loading = residual @ score[..., :n].mT
        residual -= loading * score[..., :n]
        scores[:, index] = score[:, 0]
        predictions[:, index] = (predictions[:, index - 1] if index else mean) + loading * score[..., n:]
    return predictions[:, fewest - 1 :]


def choose_components(losses: FloatArray) -> IntArray:
    """Choose among candidates with ever more components. Each further one must raise Q2 by `Q2_PER_COMPONENT`."""
    return (losses + Q2_PER_COMPONENT * np.arange(losses.shape[-1])).argmin(axis=-1)


def _validate(
    study: Study, data: Prepared, model: Model, fewest: int, fixed: int | None, jobs: int | None
) -> tuple[int, Validation]:
    """The number of components, and the validation of the whole procedure that chose it."""
    limit = min(len(data.x) - 2, int(data.kept.sum()))
    if fixed and fixed > limit:
        raise InputError(f"These samples and features allow {limit} components in all, not {fixed}. Ask for fewer.")
    fewest = fixed or min(fewest, limit)
    most = fixed or max(fewest, min(MOST_COMPONENTS, limit))
    learner = Learner(
        partial(predict_pls, fewest=fewest, most=most),
        choose=choose_components,
        least_squares=True,
        folds=FOLDS,
        permutations=PERMUTATIONS,
    )
    validation = validate(study, learner, model, jobs)
    return fewest + validation.choice, validation


def _fit_figures(y: FloatArray, r2x: float, explained_y: float, components: int) -> dict[str, float]:
    """R2X, R2Y and the root mean square error of estimation, for a centred response `y`."""
    total = float((y**2).sum())
    freedom = (len(y) - 1 - components) * (y.size // len(y))
    return {"R2X": r2x, "R2Y": explained_y / total, "RMSEE": np.sqrt(max(0, total - explained_y) / freedom)}


def _vip(directions: FloatArray, importance: FloatArray, data: Prepared) -> FloatArray:
    """Variable importance in projection, whose mean square over the features in the model is 1."""
    squares = directions**2 / np.maximum((directions**2).sum(axis=0), np.finfo(float).tiny)
    return np.sqrt(data.kept.sum() * squares @ importance / importance.sum())


def _s_plot(levels: FloatArray, score: FloatArray) -> dict[str, FloatArray]:
    """Each feature's covariance and correlation with a score.

    `levels` must be unscaled: at unit variance, covariance and correlation would be proportional.
    """
    covariance = levels.T @ score / (len(score) - 1)
    spread = levels.std(axis=0, ddof=1) * score.std(ddof=1)
    return {"covariance": covariance, "correlation": covariance / np.where(spread > 0, spread, np.inf)}
