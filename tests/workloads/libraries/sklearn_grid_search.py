from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

features, labels = make_classification(4000, 48, n_informative=12, random_state=0)
train, test, train_labels, test_labels = train_test_split(features, labels, random_state=0)
pipeline = make_pipeline(StandardScaler(), RandomForestClassifier(40, random_state=0))
grid = {
    "randomforestclassifier__max_depth": [4, 8, 16, None],
    "randomforestclassifier__min_samples_leaf": [1, 3, 10],
}
search = GridSearchCV(pipeline, grid, cv=5, n_jobs=2).fit(train, train_labels)
print(search.best_params_, search.score(test, test_labels))
