"""`posology next`."""

from argparse import Namespace

from ..data import read_responses
from .output import checked_folder, write


def run(options: Namespace) -> None:
    responses = read_responses(
        options.outcomes, sheet=options.sheet, decimal=options.decimal, encoding=options.encoding
    )
    folder = checked_folder(options.output, responses.name, [options.protocol, options.outcomes])

    from ..inference import Trial, read_protocol  # late, so that a bad file is reported at once

    trial = Trial(read_protocol(options.protocol))
    trial.observe_table(responses)
    print(f"{responses}\n{trial}\n\n{(decision := trial.recommend())}")
    if decision.stop and not decision.unsafe:
        print(f"\nSelected dose: {trial.select()}")
    if options.pathways:
        table = trial.pathways(options.pathways).astype(object)
        print(f"\n{table.where(table.notna(), 'stop').to_string(index=False)}")

    from ..reports import report  # after the answer, which needs no Matplotlib

    write(report(trial), folder)
