import pytest

from posology.data import DataError, load, read_responses


@pytest.mark.parametrize(
    "text",
    [
        "dose_mg,n,dlt\n1,1,0\n2.5,2,1\n5,0,\n",
        "Assay 3\n\nDose (mg);Total;Killed\n1;1;0\n2,5;2;1\n",
        "patient,Dose [mg],DLT\n1,1,no\n2,2.5,Yes\n3,2.5,N\n",
    ],
)
def test_single_and_grouped_rows_agree(write, text):
    responses = read_responses(write(text))
    assert responses.outcomes.to_numpy().tolist() == [[1, 0], [2.5, 1], [2.5, 0]]
    assert responses.units == {"dose": "mg"}


def test_cohorts_and_log_doses(write):
    responses = read_responses(write("cohort,log10_dose,n,deaths\n1,-0.5,2,2\n"))
    assert responses.outcomes.to_numpy().tolist() == [[-0.5, 1, 1]] * 2
    assert "log scale" in " ".join(responses.notes)


@pytest.mark.parametrize("header", ["dose,response", "dose,n,dlt,cohort"])
def test_a_trial_not_yet_begun(write, header):
    outcomes = read_responses(write(header + "\n")).outcomes
    assert outcomes.empty and list(outcomes)[:2] == ["dose", "response"]


def test_total_can_be_the_response(write):
    path = write("conc,brood1,total\n0,3,27\n80,6,33\n")
    assert read_responses(path, response="total").outcomes["response"].tolist() == [27, 33]
    with pytest.raises(DataError, match="n=False"):
        read_responses(path, response="brood1")
    assert len(load("finney").outcomes) == 292


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("dose,dlt\n1,0\n2,\n", "row 3, column 'dlt': no value"),
        ("dose,dlt\n1,maybe\n", "row 2, column 'dlt'.*maybe"),
        ("dose,n,dlt\n1,3,4\n", "row 2, column 'dlt'"),
        ("dose,dlt\n#DIV/0!,1\n2,0\n", "row 2, column .dose"),
        ("n,dose,dlt\n1,1,0\n2,1,0\n3,2,1\n", "n=False"),
        ("dose,n,dlt\n1,1e9,4\n", "limit"),
    ],
)
def test_bad_outcomes_are_refused(write, text, message):
    with pytest.raises(DataError, match=message):
        read_responses(write(text))
