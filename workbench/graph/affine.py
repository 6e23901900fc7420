from workbench.graph import nodes as _moved
from workbench.graph.inspector import Dependence

Kind = Dependence  # FORWARD
SHAPES = _moved.SHAPES  # FORWARD
op_name = _moved.op_name  # FORWARD
value_ancestors = _moved.value_ancestors  # FORWARD
