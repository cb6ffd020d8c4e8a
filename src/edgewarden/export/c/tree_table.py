"""Trees as the table of bytes that templates/trees.c.j2 walks, which also describes its layout."""

import math
import struct
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from edgewarden.errors import InputError
from edgewarden.models.trees import LEAF, Trees

MAX_TABLE_BYTES = 32 << 20  # beyond any microcontroller, and near what a compiler takes in a minute
MAX_TREES = 4096  # their votes add up in 32 bits, so each gets coarser as there are more
MOVE_BYTES = 3
# A vote that all small numbers divide holds the shares of small leaves, and so their ties, exactly.
COMMON_MULTIPLES = tuple(math.lcm(*range(1, n + 1)) for n in (16, 12, 8, 2))


@dataclass(frozen=True, eq=False)
class TreeTable:
    forest: Trees
    input_scales: NDArray[np.float64] | None = None  # given where the input is fixed point

    @property
    def tag_bytes(self) -> int:
        return 1 if self.forest.inputs + 2 * self.forest.outputs <= 256 else 2

    @property
    def more_moves(self) -> int:
        """A move's flag, above the bits that name its class."""
        return 1 << (self.forest.outputs - 1).bit_length()

    @cached_property
    def vote(self) -> int:
        """What one tree casts. A move takes at most half of it, in steps of twice the flag."""
        step = 2 * self.more_moves
        steps = (min(2 * 256**MOVE_BYTES, 2**32 // len(self.forest.roots)) - 1) // step
        return step * next(steps - steps % n for n in COMMON_MULTIPLES if n <= steps)

    @cached_property
    def leaves(self) -> list[bytes]:
        return [self._leaf(shares) for shares in self.forest.leaves]

    @property
    def mixed(self) -> bool:
        return any(len(leaf) > self.tag_bytes for leaf in self.leaves)

    @cached_property
    def skip_bytes(self) -> int:
        """The narrowest number that can hold the length of every tree."""
        forest = self.forest
        features, children = forest.feature.tolist(), forest.child.tolist()
        splits, leaf_bytes = [0.0] * len(features), [0.0] * len(features)
        for node in reversed(range(len(features))):
            left = children[node]
            if features[node] == LEAF:
                leaf_bytes[node] = len(self.leaves[left])
            else:
                splits[node] = 1 + splits[left] + splits[left + 1]
                leaf_bytes[node] = leaf_bytes[left] + leaf_bytes[left + 1]
        for width in (1, 2, 4):
            lengths = [
                splits[n] * (self.tag_bytes + 4 + width) + leaf_bytes[n] for n in forest.roots
            ]
            if max(lengths) < 256**width:
                break
        if sum(lengths) > MAX_TABLE_BYTES or len(lengths) > MAX_TREES:
            raise InputError(
                f"This forest is over the limit for C, {MAX_TABLE_BYTES >> 20} MB or "
                f"{MAX_TREES:,} trees. Distil it: `train --teacher forest --budget 32KB`."
            )
        return width

    @cached_property
    def whole(self) -> bytes:
        trees = self._trees(self.leaves)
        return b"".join(len(tree).to_bytes(self.skip_bytes, "little") + tree for tree in trees)

    @cached_property
    def pruned(self) -> bytes:
        """For a lone tree with mixed leaves, a smaller one that gives only its class."""
        if len(self.forest.roots) > 1 or not self.mixed:
            return b""
        return self._trees([self._tag(int(top)) for top in self.forest.leaves.argmax(axis=1)])[0]

    def _trees(self, leaves: list[bytes]) -> list[bytes]:
        forest, width = self.forest, self.skip_bytes
        features, children = forest.feature.tolist(), forest.child.tolist()
        thresholds = self._thresholds().tolist()
        branches = [b""] * len(features)
        for node in reversed(range(len(features))):
            if features[node] == LEAF:
                branches[node] = leaves[children[node]]
                continue
            left, right = branches[children[node] : children[node] + 2]
            split = features[node].to_bytes(self.tag_bytes, "little")
            split += struct.pack("<i", thresholds[node]) + len(left).to_bytes(width, "little")
            branches[node] = left if left == right else split + left + right
        return [branches[root] for root in forest.roots]

    def _thresholds(self) -> NDArray[np.int32]:
        limits = self.forest.threshold + np.float32(0)  # turns -0 into 0, which orders like it
        if self.input_scales is None:
            return limits.view(np.int32)
        # The greatest integer whose raw value, once rounded to float32, is within the threshold.
        scales = self.input_scales[self.forest.feature]
        edges = (limits.astype(np.float64) + np.nextafter(limits, np.float32(np.inf))) / 2
        whole = np.floor(edges * scales) + 1
        for _ in range(2):
            whole -= (whole / scales).astype(np.float32) > limits
        return np.asarray(np.where(self.forest.feature == LEAF, 0, whole), np.int32)

    def _tag(self, leaf_kind: int) -> bytes:
        return (self.forest.inputs + leaf_kind).to_bytes(self.tag_bytes, "little")

    def _leaf(self, shares: NDArray[np.float64]) -> bytes:
        top, flag = int(shares.argmax()), self.more_moves
        # Rounded down, so that what stays with the likeliest class is never less than a move.
        steps = (shares * (self.vote // (2 * flag)) + 1e-6).astype(int).tolist()
        moves = [n * 2 * flag + flag + k for k, n in enumerate(steps) if n and k != top]
        if not moves:
            return self._tag(top)
        moves[-1] -= flag
        packed = (move.to_bytes(MOVE_BYTES, "little") for move in moves)
        return self._tag(self.forest.outputs + top) + b"".join(packed)
