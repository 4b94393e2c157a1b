"""Data: tables of any origin as blocks of float64 rows, and reductions over them."""
