"""Names for arrays by what they hold.

A user or item goes by three names. Its *id* is the client's own text. Its *primary key* (`pk`) is
its row's number in the database. Its *position* is its place in a model's arrays.
"""

import numpy as np
from numpy.typing import NDArray

PrimaryKeys = NDArray[np.int64]
Positions = NDArray[np.intp]
Integers = NDArray[np.integer]
Floats = NDArray[np.floating]
# True at each position that is meant.
Mask = NDArray[np.bool_]
