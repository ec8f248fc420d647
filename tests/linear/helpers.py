import numpy as np

from bayeshd.design import DesignOptions
from bayeshd.linear.engine import Engine
from bayeshd.linear.inputs import as_study


def engine(*data, **design):
    return Engine(as_study(data, "test", DesignOptions(**design)))


def annihilator(columns):
    return np.eye(len(columns)) - columns @ np.linalg.pinv(columns)
