from workbench.graph.affine_array import Affine
from workbench.graph.inspector import SHORT, Inspector, Kind, NotRowwiseError
from workbench.graph.nodes import MOVES, OVERWRITES, PASSES_THROUGH, SHAPES, op_name, perform, value_ancestors

Affine = Affine  # FORWARD
Inspector = Inspector  # FORWARD
Kind = Kind  # FORWARD
NotRowwiseError = NotRowwiseError  # FORWARD
SHORT = SHORT  # FORWARD
MOVES = MOVES  # FORWARD
OVERWRITES = OVERWRITES  # FORWARD
PASSES_THROUGH = PASSES_THROUGH  # FORWARD
SHAPES = SHAPES  # FORWARD
op_name = op_name  # FORWARD
perform = perform  # FORWARD
value_ancestors = value_ancestors  # FORWARD
