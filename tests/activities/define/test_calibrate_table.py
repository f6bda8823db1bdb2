from pathlib import Path

import pytest

ROWS = [("pass", "0.9"), ("pass", "0.7"), ("pass", "0.5"), ("fail", "0.6"), ("fail", "0.1")]


@pytest.fixture
def table(dlc):
    def run(rows, *flags, separator=",", threshold=0.5):
        lines = [("ID", "Label", "Judge score"), *((f"r{number}", *row) for number, row in enumerate(rows))]
        Path("scores.csv").write_text("".join(separator.join(line) + "\n" for line in lines))
        return dlc("calibrate", "--scores", "scores.csv", "--threshold", threshold, *flags)

    return run


def test_the_published_figures(dlc, data):
    found = dlc("calibrate", "--scores", data / "wice/gpt-4-vs-people.csv", "--threshold", 0.5, "--json").json
    figures = [round(found[key], 3) for key in ("tpr", "tnr", "f1", "balanced_accuracy", "kappa")]
    assert figures == [0.818, 0.756, 0.610, 0.787, 0.462]


def test_a_score_at_the_threshold_fails_and_nothing_is_stored(table):
    ran = table(ROWS, "--json")
    figures = [ran.json[key] for key in ("tpr", "tnr", "kappa", "balanced_accuracy", "f1")]
    assert (ran.code, figures) == (0, pytest.approx([2 / 3, 1 / 2, 1 / 6, 7 / 12, 2 / 3]))
    assert [one["id"] for one in ran.json["disagreements"]] == ["r3", "r2"]
    assert "too few" in table(ROWS).out
    assert [path.name for path in Path().iterdir()] == ["scores.csv"]


@pytest.mark.parametrize(("good", "bad"), [("TRUE", "False"), ("1", "0"), ("1,0", "0,0"), ("Yes", " FAIL ")])
def test_labels_and_scores_as_people_write_them(table, good, bad):
    rows = [(good if label == "pass" else bad, score.replace(".", ",")) for label, score in ROWS]
    assert table(rows, "--json", separator=";").json == table(ROWS, "--json").json


def test_a_missing_score_agrees_with_neither_label(table):
    found = table([("pass", "1"), ("pass", ""), ("fail", "0"), ("fail", "error")], "--json").json
    assert (found["tpr"], found["tnr"], found["kappa"]) == (0.5, 0.5, 0)


def test_one_class_is_said_plainly(table):
    ran = table(ROWS[:3], "--json")
    assert (ran.code, ran.json["tpr"], ran.json["tnr"], ran.json["kappa"]) == (3, 2 / 3, None, None)
    assert "No label says fail" in table(ROWS[:3]).out


@pytest.mark.parametrize(
    ("rows", "threshold", "message"),
    [
        ([("maybe", "1")], 0.5, "scores.csv:2: label is 'maybe'"),
        ([("pass", "high")], 0.5, "scores.csv:2: judge_score is 'high'"),
        ([], 0.5, "no row with a label"),
        (ROWS, "nan", "must be a number"),
    ],
)
def test_mistakes_are_named(table, rows, threshold, message):
    ran = table(rows, threshold=threshold)
    assert (ran.code, message in ran.err) == (2, True)
