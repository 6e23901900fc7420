"""Decide from a Parquet table's footers whether it is read whole or in partitions, and refuse what neither can fit."""

from collections.abc import Iterator

from workbench.common.errors import InputError
from workbench.formula.families.catalogue import FAMILIES
from workbench.formula.partitions import sizes
from workbench.formula.plan import Reading
from workbench.options import Options, Request
from workbench.size_limits import MAX_DESIGN_CELLS


def is_partitioned(cells: int, is_folder: bool, reading: Reading, request: Request, options: Options) -> bool:
    """Return whether a table with so many cells in use is to be read a partition at a time.

    Raises
    ------
    InputError
        If it is too large for memory, and the request needs all its rows at once.
    """
    obstacle = next(_obstacles(reading, request, options), None)
    if obstacle is None:
        return options.scheduler is not None or cells > (
            sizes.MOST_CELLS_OF_FOLDER if is_folder else sizes.MOST_CELLS_OF_FILE
        )
    if cells > MAX_DESIGN_CELLS:
        raise InputError(
            f"{obstacle} needs all the rows in memory at once. The columns that are used have {cells:,} cells, and "
            f"the limit for that is {MAX_DESIGN_CELLS:,}. Leave it out, or fit a table of fewer rows."
        )
    return False


def _obstacles(reading: Reading, request: Request, options: Options) -> Iterator[str]:
    """Yield the name of each thing that ties rows together, or that fits them many times."""
    kinds = [FAMILIES[name].kind for name in reading.families]
    for formula in reading.formulas:
        if formula.random:
            yield "A random effect"
        if any(kind.needs_baseline_hazard for kind in kinds) or (formula.is_timed and not kinds):
            yield "A Cox model, unlike one of --family weibull,"
        if formula.strata and not formula.is_timed:
            yield "A conditional logit"
        if any(arg.kind == "keyword" and arg.text == "competing" and arg.columns for arg in formula.outcome.args):
            yield "A competing event"
    if reading.needs.condition and any(node.is_call("scale") for node in reading.needs.condition.walk()):
        yield "scale() in --subset"
    flags = {
        "--by": request.by,
        "--se": request.se,
        "--impute": request.impute,
        "--imputed": request.imputed,
        "--sampling-weights": request.sampling_weights,
        "--sampling-strata": request.sampling_strata,
        "--propensity": request.propensity,
        "--validate": options.validate,
        "--simulate": options.simulate,
    }
    yield from (flag for flag, value in flags.items() if value)
