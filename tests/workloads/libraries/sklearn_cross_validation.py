from sklearn.datasets import make_regression
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.model_selection import RepeatedKFold, cross_validate

features, targets = make_regression(8000, 24, n_informative=12, noise=5, random_state=0)
folds = RepeatedKFold(n_splits=5, n_repeats=24, random_state=0)
model = HistGradientBoostingRegressor(max_iter=60, random_state=0)
result = cross_validate(
    model, features, targets, cv=folds, scoring=["r2", "neg_mean_absolute_error"], n_jobs=2
)
print(result["test_r2"].mean())
