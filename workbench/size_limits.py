"""The limits of size. Input beyond one of them is refused at once, or the step that needs it is left out.

Either way a message gives the limit. Each is set where time or memory would otherwise run away, and docs/limits.md
lists them for users. A threshold that only chooses between two methods is no limit, and stands beside that choice.
"""

# Files and tables
MAX_UNZIPPED_BYTES = 2**30  # a gzipped text file, once it is unzipped
MAX_TABLE_COLUMNS = 10_000  # the columns of a text file or a sheet

# Formulas
MAX_FORMULA_CHARACTERS = 20_000
MAX_FORMULA_DEPTH = 40  # brackets and calls within each other
MAX_LABEL_CHARACTERS = 256  # of a column, which is as long as SPSS and SAS allow
MAX_TERMS = 1000  # once `*` and `^` are expanded
MAX_BASIS_COLUMNS = 50  # of a spline or a polynomial
MAX_FACTOR_LEVELS = 1000
MAX_DESIGN_COLUMNS = 1500
MAX_DESIGN_CELLS = 500_000_000  # rows × dense columns. A factor of many levels is sparse, and does not count
MAX_RANDOM_EFFECTS = 4  # that vary together by one grouping
MAX_PARTIAL_DESIGN_CELLS = 200_000_000  # of a Cox model or a conditional logit, whose design is dense
MAX_CONDITIONAL_LOGIT_STEPS = 2e9  # rows × cases × coefficients², summed over the matched sets
MAX_ORDERED_LEVELS = 20  # of an ordered outcome
MAX_CATEGORICAL_LEVELS = 12  # of an unordered outcome

# Models
MAX_MODELS = 40  # in one run
MAX_PARAMETERS = 2000  # since the Hessian is dense; latent variables do not count
MAX_GENERAL_LATENTS = 5000  # in a graph that cannot be evaluated row by row
MAX_COUPLED_LATENTS = 4000  # that all depend on each other, and so form a dense block of the Hessian
MAX_LATENT_PAIRS = 60_000_000  # pairs of latent variables that share a row, summed over the rows
MAX_STATES = 4096  # combinations of discrete latent values that are tied together. A long range counts 32 values
MAX_SUMMED_CELLS = 10_000_000  # rows × the combinations of the discrete latents that each is tied to
MAX_CELLS_IN_SET = 2_000_000  # of those, for latents that are tied together
MAX_CLASSES = 24  # of a discrete latent, for each one's probability to be reported; of more, only the mean is
MAX_SUMMED_COUNT = 1_000_000_000  # the value of a latent count, beyond which log n! has too few digits
MAX_SIMULATED_ROWS = 5_000_000  # that frequency weights stand for, under --simulate
MAX_PLACES = 100_000  # combinations of the values of discrete parameters and the places of jumps
MAX_GENERAL_PLACES = 10_000  # the same, in a graph that cannot be evaluated row by row
MAX_INTEGRATED_PLACES = 2000  # the same, with continuous latent variables
MAX_PLACE_CELLS = 400_000_000  # those combinations × rows

# --impute and --imputed
MAX_IMPUTATIONS = 500
MAX_IMPUTED_LEVELS = 25  # of a factor that has gaps
MAX_POOLED_CELLS = 250_000_000  # completed tables × rows × dense columns, summed over the models

# --effect and --derive
MAX_EFFECT_VALUES = 24  # of one --effect, and likewise the subgroups of --by
MAX_EFFECT_MEANS = 100  # values × subgroups × levels of the outcome
MAX_DERIVED = 100  # expressions
MAX_DERIVED_NAMES = 200  # in one expression
