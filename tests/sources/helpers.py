def batches(table):
    """Its chunks, each with the columns of its schema."""
    return map(table.aligned, table.chunks())
