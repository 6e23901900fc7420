"""What a request makes of a Parquet table that is too large for memory, and is read a partition at a time.

partitioned_request  when a table is read so, and which models can be fitted so
sizes                the thresholds for that, and the sizes of a batch and of the sample
partition_rows       the partitions, and the rows of each that are fitted
spellings            every spelling in its columns of text, so that all batches read them alike
scan                 the pass, which counts the rows and takes a sample that shows every level
distributions        the pass that gives knots, centres and quartiles their values in the whole table
partitioned_plan     the plan of a request on such a table. Start here

`fitting.partitioned` then fits its models.
"""
