"""Read text, workbooks and Parquet."""
