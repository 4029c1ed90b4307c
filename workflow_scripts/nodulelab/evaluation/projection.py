"""t-SNE of a network's embedding."""

import pandas as pd
from sklearn.decomposition import PCA
from sklearn.manifold import TSNE

from nodulelab.sampling.splits import TEST

MOST_POINTS = 1000


def projection(embedding: pd.DataFrame, samples: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Test nodules in two dimensions (`x`, `y`) and in three (`x3`, `y3`, `z3`)."""
    test = samples[samples["role"] == TEST]
    test = test.sample(min(len(test), MOST_POINTS), random_state=seed)[["nodule_id", "copy", "label"]]
    values = test.merge(embedding, on=["nodule_id", "copy"]).select_dtypes("floating").to_numpy()
    if min(values.shape) < 4 or not values.std(0).any():
        return test[:0]
    reduced = PCA(min(30, *values.shape), random_state=seed).fit_transform(values)
    for names in (["x", "y"], ["x3", "y3", "z3"]):
        tsne = TSNE(len(names), perplexity=min(30, (len(test) - 1) / 3), max_iter=500, angle=0.7, random_state=seed)
        test[names] = tsne.fit_transform(reduced)
    return test
