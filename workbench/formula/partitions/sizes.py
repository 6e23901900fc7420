"""The sizes that decide when a table is read in partitions, and how much of it is then in memory."""

# Rows × columns that are used. A folder is what a growing table is kept in, so its memory is bounded sooner.
MOST_CELLS_OF_FOLDER = 40_000_000
MOST_CELLS_OF_FILE = 250_000_000

CELLS_IN_BATCH = 16_000_000  # a worker holds a few copies of one batch at a time
SAMPLED_ROWS = 200_000
CELLS_OF_CLUSTERS = 30_000_000  # clusters × parameters, whose scores are summed in one pass
