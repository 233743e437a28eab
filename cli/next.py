"""`posology next`."""

from argparse import Namespace

from ..data.responses.patients import OPTIONS
from .output import Output


def run(options: Namespace) -> None:
    inputs = options.protocol, options.outcomes
    output = Output(options.output, options.outcomes.stem, inputs, "outcomes.csv")
    options.outcomes.stat()  # a missing file is reported at once

    from ..inference import Trial, read_protocol
    from ..models.dose_response.doses import as_cell, dose_text

    trial = Trial(read_protocol(options.protocol))
    given = {x: y for x, y in vars(options).items() if x in (*OPTIONS, "group") and y is not None}
    given |= {"dose": options.dose[0]} if len(options.dose or ()) == 1 else {}
    trial.observe_table(options.outcomes, **given)
    print(decision := trial.recommend())
    if decision.stop and not decision.unsafe:
        pending = (trial.patients["status"] == "pending").any()
        selected = "none" if (dose := trial.select()) is None else dose_text(dose)
        print(f"\nSelected dose{', while patients are pending' * int(pending)}: {selected}")
    if trial.model.rows.drugs > 1:
        edge = ", ".join(map(dose_text, trial.contour().index)) or "none"
        print(f"\nHighest tolerable doses: {edge}")
    print("", *(f"  - {note}" for note in trial.notes), trial, sep="\n")
    if options.pathways:
        table = trial.pathways(options.pathways).astype(object).map(as_cell)
        print(f"\n{table.where(table.notna(), 'stop').to_string(index=False)}")

    from ..reports import report  # after the answer, which needs no Matplotlib

    output.write(report(trial))
