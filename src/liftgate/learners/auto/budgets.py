"""What `auto` may spend. Past a budget a member sees a sample, or fewer features."""

# The sample: groups that are held as codes, of which there is one for each feature.
SAMPLED_GROUPS = 1_000_000
SAMPLED_CODES = 30_000_000
# Past so many times the sample, it grows with the rows, to at most so many times its size. What
# it settles, such as the baseline, would else limit what the other rows can add.
ROWS_PER_SAMPLED_GROUP, MOST_GROWTH = 40, 4
# Cells that are added up at a time, on each of so many threads.
BLOCK_CELLS, BLOCK_THREADS = 250_000, 4
# Groups that settle a quantile or a mean.
QUANTILE_GROUPS = 100_000

# Smooth: the columns whose pairs are screened, and the columns and rows of the normal equations.
PAIRED_COLUMNS = 40
SMOOTH_COLUMNS = 150
SMOOTH_GRAM_ROWS = 200_000
# Where contrasts are fitted together: columns × contrasts, and the rows of their normal equations.
JOINT_COEFFICIENTS = 900
JOINT_GRAM_ROWS = 40_000
# The rows over which the posterior variance is averaged.
VARIANCE_GRAM_ROWS = 4_000

# Rules: features taken singly, pairs of features × contrasts, and rows that say how rules overlap.
RULE_FEATURES = 48
RULE_PAIRS = 400
RULE_GRAM_ROWS = 30_000
RULE_STEPS = 24

# Segments: features, tables, and tables × groups × contrasts.
SEGMENT_FEATURES = 24
SEGMENT_TABLES = 100
SEGMENT_WORK = 40_000_000

# Trees: the contrasts that get any, and rounds × groups, within these bounds on the rounds.
TREE_CONTRASTS = 6
TREE_WORK = 20_000_000
TREE_ROUNDS = (40, 150)
# With fewer groups, trees find nothing in what all the other members leave.
TREE_REFINING_GROUPS = 25_000

# Outcome models: the groups that they learn from, and the rows with which the other members have
# overtaken them.
OUTCOME_MODEL_GROUPS, OUTCOME_MODEL_ROWS = 25_000, 100_000

# The test for stale predictions: its columns, and the groups that it reads.
CHANGE_COLUMNS, CHANGE_GROUPS = 40, 250_000
