"""A table as the outcomes of an assay or a trial."""
