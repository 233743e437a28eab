"""`posology next`."""

from argparse import Namespace

from ..data import read_responses
from .output import Output


def run(options: Namespace) -> None:
    given = {name: getattr(options, name) for name in ("sheet", "decimal", "encoding")}
    responses = read_responses(options.outcomes, **given)
    inputs = options.protocol, options.outcomes
    output = Output(options.output, responses.name, inputs, "outcomes.csv")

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

    output.write(report(trial))
