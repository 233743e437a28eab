"""Seconds for pybmds to fit its default continuous models to each compound of a CSV file."""

import sys
import time

import pandas as pd
import pybmds


def fitted(rows):
    data = pybmds.ContinuousIndividualDataset(
        doses=rows["conc"].tolist(), responses=rows["viability"].tolist()
    )
    session = pybmds.Session(dataset=data)
    session.add_default_models()
    session.execute()


curves = [rows for _, rows in pd.read_csv(sys.argv[1]).groupby("compound")]
fitted(curves[0])
start = time.perf_counter()
for rows in curves:
    fitted(rows)
print(time.perf_counter() - start)
