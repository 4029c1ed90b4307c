"""What every classifier shares: the imputation and scaling before it, and the raw scores after it."""

from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.base import is_regressor
from sklearn.impute import SimpleImputer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from nodulelab.classifiers.trees import probabilities


def preparation() -> Pipeline:
    return make_pipeline(SimpleImputer(strategy="median", keep_empty_features=True), StandardScaler())


def raw_scores(model: Any, features: np.ndarray) -> np.ndarray:
    """One column like log-odds for two classes, else one per class like log-probabilities."""
    if isinstance(model, Pipeline):
        return raw_scores(model[-1], model[:-1].transform(features) if len(model) > 1 else features)
    fixed_rbf = isinstance(model, SVC) and model.kernel == "rbf" and not isinstance(model.gamma, str)
    if fixed_rbf and len(model.classes_) == 2:
        # libsvm's decision function, by matrix products instead of pair by pair.
        blocks = np.array_split(features, 1 + len(features) // 1000)
        kernels = (rbf_kernel(block, model.support_vectors_, gamma=model.gamma) for block in blocks)
        return np.vstack([kernel @ model.dual_coef_.T for kernel in kernels]) + model.intercept_
    if is_regressor(model):
        return logit(0.01 + 0.98 * model.predict(features).clip(0, 1))[:, None]
    if hasattr(model, "decision_function"):
        return model.decision_function(features).reshape(len(features), -1)
    if isinstance(model, GaussianNB):
        # Naive Bayes is certain to hundreds of digits; this keeps its order on a usable scale.
        logs = -np.arcsinh(-model.predict_log_proba(features))
    else:
        logs = np.log(probabilities(model, features) + 0.01)
    return logs[:, 1:] - logs[:, :1] if logs.shape[1] == 2 else logs
