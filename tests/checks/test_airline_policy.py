import pytest

from tests.activities.evaluate.test_evaluate import AIRLINE


def test_the_metrics_of_the_real_airline_runs(dlc, data):
    found = dlc("evaluate", AIRLINE, "--runs", data / "tau-bench/gpt-4o-airline.json.gz", "--json").json

    def exercised(name):
        return {status: found["criteria"][name]["exercised"][status] for status in ("pass", "fail", "error")}

    assert exercised("lookup-first") == {"pass": 87, "fail": 31, "error": 0}
    assert exercised("certificate-amount") == {"pass": 1, "fail": 7, "error": 0}
    assert exercised("cancellation-eligible") == {"pass": 19, "fail": 27, "error": 0}
    assert found["criteria"]["certificate-amount"]["pass"] == 193
    assert list(found["output"]["pass_k"].values()) == pytest.approx([0.420, 0.273, 0.220, 0.200], abs=5e-4)
