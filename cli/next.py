"""`posology next`."""

from argparse import Namespace

from ..data.responses.patients import OPTIONS
from .output import Output


def run(options: Namespace) -> None:
    inputs = options.protocol, options.outcomes
    output = Output(options.output, options.outcomes.stem, inputs, "outcomes.csv")
    options.outcomes.stat()  # a missing file is reported at once

    from ..inference import Trial, read_protocol

    trial = Trial(read_protocol(options.protocol))
    given = {name: x for name in (*OPTIONS, "group") if (x := getattr(options, name)) is not None}
    trial.observe_table(options.outcomes, **given)
    print(decision := trial.recommend())
    if decision.stop and not decision.unsafe:
        pending = (trial.patients["status"] == "pending").any()
        selected = "none" if (dose := trial.select()) is None else f"{dose:g}"
        print(f"\nSelected dose{', while patients are pending' * int(pending)}: {selected}")
    print("", *(f"  - {note}" for note in trial.notes), trial, sep="\n")
    if options.pathways:
        table = trial.pathways(options.pathways).astype(object)
        print(f"\n{table.where(table.notna(), 'stop').to_string(index=False)}")

    from ..reports import report  # after the answer, which needs no Matplotlib

    output.write(report(trial))
