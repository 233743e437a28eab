"""Arguments, and the one place where errors become messages."""

import argparse
import atexit
import gc
import os
import re
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

_TRIAL_COLUMNS = {
    "response": "who had a toxicity, or an assay's response",
    "efficacy": "who had a benefit, for a model that takes it",
    "level": "the dose's level, from 1 for the lowest",
    "patient": "each patient's id",
    "n": "the number of patients in a grouped row",
    "cohort": "the cohort",
    "date": "the date of the first dose",
    "status": "evaluable, pending or not evaluable",
    "role": "escalation, backfill or placebo",
    "follow-up": "the time for which each patient has been watched",
}
# A keyword in a message, with a value that is quoted, bracketed or a word.
_KEYWORD = re.compile(r"(?<![\w'\"-])([a-z_]+)=('[^']*'|\([^)]*\)|\{[^}]*\}|True or False|\w+)?")


def _column(text: str) -> Any:
    return False if text.lower() == "false" else text


def _number_or_column(text: str) -> Any:
    try:
        return float(text)
    except ValueError:
        return text


def _condition(text: str) -> tuple[str, str]:
    column, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError("write COLUMN=VALUE")
    return column, value


def _row_or_condition(text: str) -> Any:
    return dict([_condition(text)]) if "=" in text else text


def _fit_options(add: Callable[..., Any]) -> None:
    add("source", help="a table of samples, or theophylline or indomethacin")
    for role in ("subject", "concentration", "dose"):
        add(f"--{role}", type=_column, metavar="COLUMN", help=f"the {role} column, or false")
    add("--time", nargs="+", metavar="COLUMN", help="the time column, or a day and an hour")
    add("--group", nargs="+", type=_column, metavar="COLUMN", help="what makes groups, or false")
    add("--where", action="append", type=_condition, metavar="COLUMN=VALUE", help="keep these rows")
    about = "rows to leave out, or conditions such as subject=7"
    add("--exclude", nargs="+", action="extend", type=_row_or_condition, metavar="ROW", help=about)
    add("--ignore", nargs="+", action="extend", metavar="COLUMN", help="columns to set aside")
    add("--analyte", help="the analyte to fit, if there are several")
    add("--route", help="extravascular, bolus or infusion")
    add("--infusion-time", type=float, help="how long an infusion lasts")
    add("--dose-time", help="the dose's clock time, or its column")
    add("--lloq", type=_number_or_column, help="the lower limit of quantification, or its column")
    add("--covariates", nargs="+", metavar="COLUMN", help="subjects' columns to fit as effects")
    add("--scale", choices=("log", "linear"), default="log", help="of the model (default: log)")
    add("--linear", dest="scale", action="store_const", const="linear", help="--scale linear")
    add("--log", action="store_true", help="plot concentrations on a log axis")
    add("--draws", type=int, help="draws kept from each chain (default: up to 500)")


def _fraction(text: str) -> float:
    if not 0 < float(text) < 1:
        raise argparse.ArgumentTypeError("write a fraction between 0 and 1, such as 0.1 for 10%")
    return float(text)


def _assay_options(add: Callable[..., Any]) -> None:
    add("source", help="a table of doses and responses, or finney or nitrofen")
    for role in ("dose", "response"):
        add(f"--{role}", metavar="COLUMN", help=f"the {role} column")
    add("--n", type=_column, metavar="COLUMN", help="the subjects in a grouped row, or false")
    add("--group", nargs="+", type=_column, metavar="COLUMN", help="what makes curves, or false")
    add("--cohort", type=_column, metavar="COLUMN", help="the cohort column, or false")
    shown = "(default: what the responses show)"
    add("--kind", choices=("binary", "count", "continuous"), help=shown)
    add("--direction", choices=("rising", "falling"), help=shown)
    about = "log-logistic, log-normal, weibull-1, weibull-2 or hormesis (default: all that suit)"
    add("--shapes", nargs="+", metavar="SHAPE", help=about)
    add("--shared", nargs="+", choices=("control", "plateau"), help="ends that the curves share")
    about = "of the effect, for each ECx (default: 0.1 0.2 0.5)"
    add("--fractions", nargs="+", type=_fraction, default=(0.1, 0.2, 0.5), help=about)
    add("--risk", type=_fraction, default=0.1, help="of the benchmark dose (default: 0.1)")
    add("--reference", metavar="GROUP", help="the curve for relative potency (default: the first)")
    add("--draws", type=int, help="particles in each run")


def _next_options(add: Callable[..., Any]) -> None:
    add("protocol", type=Path, help="the protocol, a TOML file")
    add("outcomes", type=Path, help="a table with a row for each patient, or for each cohort")
    add("--pathways", type=int, metavar="COHORTS", help="also list the decisions ahead")
    doses = "the dose, or false if there is none; repeat it for a second drug"
    add("--dose", type=_column, action="append", metavar="COLUMN", help=doses)
    for name, about in _TRIAL_COLUMNS.items():
        add(f"--{name}", type=_column, metavar="COLUMN", help=f"{about}; or false if there is none")
    add("--ignore", nargs="+", action="extend", metavar="COLUMN", help="columns to set aside")
    add("--group", type=_column, metavar="COLUMN", help="in an assay, false pools all the rows")
    add("--as-of", metavar="DATE", help="the date up to which patients have been followed")


def _simulate_options(add: Callable[..., Any]) -> None:
    add("protocol", type=Path, nargs="+", help="one or more TOML protocols")
    about = "the true response at each dose; repeat it for more scenarios"
    add("--truth", type=float, nargs="+", action="append", required=True, help=about)
    about = "for a model that takes it, the true efficacy at each dose, once for each --truth"
    add("--efficacy", type=float, nargs="+", action="append", help=about)
    add("--correlation", type=float, help="of efficacy with toxicity, as a normal copula's")
    add("--compare", nargs="+", choices=("3+3", "boin"), default=(), help="rule-based rivals")
    add("--subjects", type=int, help="the most in a trial (default: the sample size, or 30)")
    add("--trials", type=int, default=1000, help="(default: 1000)")
    add("--window", type=float, help="how long each patient is watched (default: the protocol's)")
    add("--accrual", type=float, help="patients in a unit of time (default: 3 a window)")
    add("--workers", type=int, help="processes (default: the local cores)")


def _parser() -> argparse.ArgumentParser:
    about = "What a dose does over time, and which dose comes next."
    parser = argparse.ArgumentParser(prog="posology", description=about)
    commands = parser.add_subparsers(dest="command", required=True)
    for name, own_options, about in (
        ("fit", _fit_options, "Fit concentration curves, print the estimates and write a report."),
        ("assay", _assay_options, "Fit dose-response curves, print each ECx and write a report."),
        ("next", _next_options, "Recommend a trial's next dose. Neither file is changed."),
        ("simulate", _simulate_options, "Simulate protocols on the same patients."),
    ):
        add = commands.add_parser(name, help=about, description=about).add_argument
        own_options(add)
        if name != "next":
            add("--seed", type=int, default=1, help="the random seed (default: 1)")
        if name in ("fit", "next"):
            add("--dayfirst", action=argparse.BooleanOptionalAction, help="for dates like 01/02")
        if name != "simulate":
            add("--decimal", choices=(".", ","), help="the decimal mark, if ambiguous")
            add("--sheet", help="the sheet of an Excel file")
            add("--encoding", help="if it is not UTF-8, UTF-16 or cp1252")
        about = "the folder for the report and its tables (default: NAME-report, here)"
        add("-o", "--output", type=Path, metavar="FOLDER", help=about)
    return parser


def in_options(message: str, options: argparse.Namespace) -> str:
    """A message, with each Python keyword that the command has written as its option."""

    def option(found: re.Match[str]) -> str:
        name = found[1]
        value = found[2] or ""
        if name not in vars(options):
            return found[0]
        flag = name.replace("_", "-")
        if value == "True or False":
            return f"--{flag} or --no-{flag}"
        value = "false" if value == "False" else value.strip("(){}")
        value = re.sub(r"^'(.*?)': '?(.*?)'?$", r"'\1=\2'", value)
        value = value.replace("', '", "' --dose '" if name == "dose" else "' '")
        return f"--{flag} {value}".strip()

    return _KEYWORD.sub(option, message)


# Collecting garbage while the libraries load, and again at exit, would take a tenth of a command.
_RARELY = 200_000
atexit.register(gc.freeze)


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    os.environ["MPLBACKEND"] = "agg"  # pictures go to files
    usual = gc.get_threshold()
    gc.set_threshold(_RARELY)
    try:
        import_module(f".{options.command}", __package__).run(options)
    except (ValueError, OSError, RuntimeError) as error:
        print(f"posology: {in_options(' '.join(str(error).split()), options)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("posology: interrupted", file=sys.stderr)
        return 130
    finally:
        gc.set_threshold(*usual)
    return 0
