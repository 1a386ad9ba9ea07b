"""What the command line accepts. It imports nothing heavy, so that `--help` answers at once."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Sequence
from pathlib import Path

from dcm_studio import __version__


def parse(argv: Sequence[str]) -> Namespace:
    parser = ArgumentParser(
        prog="dcm-studio",
        description="Deep compartment models for pharmacokinetic research. With no command, the app opens.",
        epilog="For research only: this is not a medical device.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    commands = parser.add_subparsers(dest="command", metavar="COMMAND")

    def command(name: str, purpose: str, *, fit: bool = False, data: bool = True) -> ArgumentParser:
        each = commands.add_parser(name, help=purpose, description=purpose[0].upper() + purpose[1:] + ".")
        if fit:
            each.add_argument("fit", metavar="FIT.dcm")
        if data:
            each.add_argument("data", metavar="DATA", help="a table of doses and samples")
            _reading(each)
        return each

    add = (serve := command("serve", "open the app, on this machine only", data=False)).add_argument
    add("file", metavar="FILE", nargs="?", help="a data set or saved study to open")
    add("--port", type=int, metavar="N")
    add("--no-browser", action="store_true")
    _reading(serve)

    command("check", "read a data set and print its audit").add_argument("--json", action="store_true")

    add = command("simulate", "predict each sample from stated parameters, as CSV").add_argument
    add("--structure", required=True, metavar="S", help=_STRUCTURES)
    add("--parameters", required=True, type=_pairs, metavar="CL=1,V1=10", help="numbers or column names")
    add("--transits", type=int, default=3, metavar="N")
    add("--solver", choices=["exact", "ode"], default="exact")

    add = _modelling(command("fit", "train a model on every subject")).add_argument
    add("--out", required=True, metavar="FIT.dcm")
    add("--epochs", type=int, metavar="N", help="run exactly N, instead of until converged")
    add("--json", action="store_true")

    add = command("predict", "predict each sample from a fit, as CSV", fit=True).add_argument
    add("--individual", action="store_true", help="add IPRED, which uses each subject's own levels")

    add = command("report", "write a standalone HTML report", fit=True).add_argument
    add("--out", required=True, metavar="REPORT.html")

    add = command("export", "write tables, a script or rxode2 code", fit=True).add_argument
    add("--out", required=True, metavar="FILE", help="its ending chooses: .xlsx, .csv, .py or .R")

    add = command("diagnose", "print a diagnostic table, as CSV", fit=True).add_argument
    add("--table", choices=["scores", "residuals", "vpc", "pcvpc", "effects", "shap"], default="scores")

    for name, purpose in _BATCHES.items():
        add = _modelling(command(name, purpose)).add_argument
        add("--folds", type=int, default=5, metavar="N")
        add("--jobs", type=int, default=-1, metavar="N", help="processes to use; all cores by default")

    for name, purpose in _DOSING.items():
        add = command(name, purpose, fit=True).add_argument
        add("--id", metavar="ID", help="the patient, if DATA holds several")
        add("--until", type=float, metavar="TIME")
    add("--trough", type=_range, metavar="LOW:HIGH", help="either end of a range may be left out")
    for target in ("--peak", "--auc", "--band"):
        add(target, type=_range, metavar="LOW:HIGH")
    add("--every", type=_numbers, required=True, metavar="8,12,24", help="the intervals allowed")
    add("--duration", type=float, default=0, help="of each dose")
    add("--cmt", type=int, default=1)
    add("--vial", type=float, metavar="AMOUNT")
    add("--max-dose", type=float, metavar="AMOUNT")
    add("--probability", type=float, default=0.9)
    add("--loading", action="store_true", help="let the first dose differ")

    add = command("paper", "repeat the paper's simulation experiment", data=False).add_argument
    add("--out", default="paper.html", metavar="PAGE.html", help="where Figures 1 and 2 go")
    add("--preset", action="append", metavar="P", help="repeatable; the paper's two by default")
    add("--replicates", type=int, default=5, metavar="N")
    add("--seed", type=int, default=0, metavar="N")

    first = argv[0] if argv else "-"
    if first not in ("-h", "--help", "--version") and (first.startswith("-") or Path(first).suffix):
        argv = ["serve", *argv]
    return parser.parse_args(argv)


_STRUCTURES = "1cmt, 2cmt or 3cmt, then any of -oral -lag -zero -transit -mm"
_BATCHES = {
    "validate": "cross-validate a model beside two baselines",
    "compare": "compare related structures by held-out likelihood",
    "screen": "screen the covariates by held-out likelihood",
}
_DOSING = {
    "forecast": "print one patient's curve, updated with their levels, as CSV",
    "dose": "find the regimen that meets a target with the least drug",
}


def _reading(parser: ArgumentParser) -> None:
    add = parser.add_argument_group("reading the data").add_argument
    add("--column", action="append", type=_pair, default=[], metavar="ROLE=NAME", help="repeatable")
    add("--endpoint", metavar="VALUE", help="which DVID to use")
    add("--covariate-rule", choices=["locf", "nocb"], help="a change holds from its row, or up to it")
    add("--dates", choices=["dmy", "mdy", "ymd"])
    add("--categorical", type=_names, metavar="A,B", help="numbers that are labels")
    add("--units", type=_pairs, metavar="amount=mg,concentration=ng/mL,time=h")
    add("--where", metavar="'AGE >= 18'", help="rows to keep")
    add("--fill", type=_names, metavar="A,B", help="give subjects with no value the median or most common one")
    add("--lloq", type=float, metavar="LIMIT", help="the limit for values marked BLQ")
    add("--decimal", choices=[".", ","])
    add("--doses", choices=["once", "each"], help="what a DOSE column filled on every row means")
    add("--sheet", metavar="NAME")


def _modelling(parser: ArgumentParser) -> ArgumentParser:
    add = parser.add_argument_group("the model").add_argument
    add("--structure", required=True, metavar="S", help=_STRUCTURES)
    add("--covariates", type=_names, default=[], metavar="WT,AGE")
    add("--zeta0", type=_pairs, default={}, metavar="CL=150,V1=2500", help="typical values you vouch for")
    add("--preset", choices=["default", "allometric", "paper", "paper-standard"], default="default")
    add("--random", type=_names, metavar="CL,V1", help="parameters with a random effect, or none")
    add("--full-omega", action="store_true", help="let the random effects correlate")
    add("--error", choices=["additive", "proportional", "combined", "lognormal"])
    add("--fix", type=_pairs, default={}, metavar="KA=1.5", help="parameters to hold at a value")
    add("--assay", type=_names, default=[], metavar="A,B", help="covariates that scale the measurement")
    add("--network", choices=["branches", "joint", "linear"], default="branches")
    add("--no-allometry", action="store_true")
    add("--transits", type=int, default=3, metavar="N")
    add("--solver", choices=["exact", "ode"], default="exact")
    add("--seed", type=int, default=0, metavar="N")
    return parser


def _names(text: str) -> list[str]:
    return [] if text.lower() == "none" else [name.strip() for name in text.split(",") if name.strip()]


def _numbers(text: str) -> list[float]:
    return list(map(float, _names(text)))


def _range(text: str) -> tuple[float | None, float | None]:
    low, high = (float(end) if end else None for end in text.split(":"))
    return low, high


def _pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not equals:
        raise ArgumentTypeError(f"{text} is not NAME=VALUE (decimals take a point, and commas part the pairs)")
    return name.strip(), value.strip()


def _pairs(text: str) -> dict[str, str]:
    pairs = list(map(_pair, _names(text)))
    if len({name.upper() for name, _ in pairs}) < len(pairs):
        raise ArgumentTypeError(f"{text} gives one name twice")
    return dict(pairs)
