"""A table as a `Study`: doses, times, limits, groups and CDISC."""
