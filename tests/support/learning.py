"""Weights and windows for the tests of the learned schedulers."""

import numpy as np

from noctule.learning.cases import draw_cases, weightless
from noctule.learning.recipe import Recipe
from noctule.policies.graph.weights import untrained, write_weights
from noctule.policies.loading import load_scheduler

EVERYTHING = {"coarse": 0.3, "anonymous": 0.2, "chained": 0.5, "unequal": 0.35, "failing": 0.35}


def random_weights(seed, spread=0.3):
    random = np.random.default_rng(seed)
    return {name: random.normal(0, spread, array.shape).astype("f4") for name, array in untrained().items()}


def weights_file(folder, **entries):
    """All zero, so that the queue stays in order of submission, but for `matrix=[(row, column, value)]`."""
    arrays = {name: 0 * array for name, array in untrained().items()}
    for name, cells in entries.items():
        for row, column, value in cells:
            arrays[name][row, column] = value
    write_weights(arrays, folder / "made.safetensors")
    return folder / "made.safetensors"


def synthetic_cases(scheduler, windows, jobs=400, **keys):
    recipe = Recipe(scheduler=scheduler, workloads=["synthetic"], window_jobs=jobs, windows=windows, **keys)
    return draw_cases(recipe, weightless(load_scheduler(scheduler, recipe.options)), "training")
