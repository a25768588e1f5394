"""Two ways to poison a federation, for the demo and for measuring the checks."""

from dataclasses import replace

import numpy as np

from ppsr.federation.upload import Upload


def push(upload: Upload, items: int = 20) -> Upload:
    """Unpopular items swap all their counts with the best-liked, so the upload still adds up."""
    by_likes = np.argsort(upload.item_likes, kind="stable")
    items = min(items, len(by_likes) // 2)
    swapped = np.concatenate([by_likes[:items], by_likes[::-1][:items]])
    codes = upload.items.copy()
    codes[swapped] = codes[np.roll(swapped, items)]
    return replace(upload, items=codes).in_order()


def shuffle(upload: Upload, seed: int = 0) -> Upload:
    """Every item gets another's counts."""
    return replace(upload, items=np.random.default_rng(seed).permutation(upload.items)).in_order()
