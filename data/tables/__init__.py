"""Any file as a table of cells: formats, headers, numbers and dates."""
