"""Arguments, and the one place where errors become messages."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

_COMMANDS = (
    ("fit", "Fit concentration curves, print the estimates and write a report."),
    ("next", "Recommend a trial's next dose, with the reasons. Neither file is changed."),
    ("simulate", "Simulate protocols on the same patients, for their operating characteristics."),
)


def _parser() -> argparse.ArgumentParser:
    about = "What a dose does over time, and which dose comes next."
    parser = argparse.ArgumentParser(prog="posology", description=about)
    commands = parser.add_subparsers(dest="command", required=True)
    fit, next_dose, simulate = (commands.add_parser(x, help=y, description=y) for x, y in _COMMANDS)
    fit.add_argument("source", help="a table of samples, or theophylline or indomethacin")
    for role in ("subject", "time", "concentration", "dose"):
        fit.add_argument(f"--{role}", metavar="COLUMN", help=f"the {role} column, if not found")
    fit.add_argument("--group", nargs="+", metavar="COLUMN", help="the columns that make groups")
    fit.add_argument("--analyte", help="the analyte to fit, if there are several")
    fit.add_argument("--route", help="extravascular, bolus or infusion")
    fit.add_argument("--infusion-time", type=float, help="how long an infusion lasts")
    fit.add_argument("--dose-time", help="the dose's clock time, or its column")
    fit.add_argument("--dayfirst", action=argparse.BooleanOptionalAction, help="dates like 01/02")
    fit.add_argument("--linear", action="store_true", help="model concentrations, not their logs")
    fit.add_argument("--lloq", type=float, help="the lower limit of quantification")
    fit.add_argument("--log", action="store_true", help="plot concentrations on a log axis")
    fit.add_argument("--draws", type=int, default=1000, help="draws a chain (default: 1000)")
    fit.add_argument("--seed", type=int, default=1, help="the random seed (default: 1)")

    next_dose.add_argument("protocol", type=Path, help="the protocol, a TOML file")
    next_dose.add_argument("outcomes", type=Path, help="a table of dose, response and any cohort")
    next_dose.add_argument("--pathways", type=int, metavar="COHORTS", help="list decisions ahead")

    add = simulate.add_argument
    add("protocol", type=Path, nargs="+", help="one or more TOML protocols")
    add("--truth", type=float, nargs="+", required=True, help="the true response at each dose")
    add("--compare", nargs="+", choices=("3+3", "boin"), default=(), help="rule-based rivals")
    add("--subjects", type=int, help="the most in a trial (default: the sample size, or 30)")
    add("--trials", type=int, default=1000, help="(default: 1000)")
    add("--workers", type=int, help="processes (default: the local cores)")
    add("--seed", type=int, default=1, help="the random seed (default: 1)")
    for command in fit, next_dose:
        command.add_argument("--decimal", choices=(".", ","), help="the decimal mark, if ambiguous")
        command.add_argument("--sheet", help="the sheet of an Excel file")
        command.add_argument("--encoding", help="if it is not UTF-8, UTF-16 or cp1252")
    for command in fit, next_dose, simulate:
        about = "the folder for the report and its tables (default: NAME-report, here)"
        command.add_argument("-o", "--output", type=Path, metavar="FOLDER", help=about)
    return parser


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    os.environ["MPLBACKEND"] = "agg"  # pictures go to files
    try:
        import_module(f".{options.command}", __package__).run(options)
    except (ValueError, OSError, RuntimeError) as error:
        print(f"posology: {' '.join(str(error).split())}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("posology: interrupted", file=sys.stderr)
        return 130
    return 0
