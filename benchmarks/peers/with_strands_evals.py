"""The rules as a strands-agents-evals evaluator, with a task that hands the recorded run over."""

import json
import sys
from collections import Counter
from pathlib import Path

from rules import RULES
from strands_evals import Case, Experiment
from strands_evals.evaluators import Evaluator
from strands_evals.types import EvaluationData, EvaluationOutput


class Rules(Evaluator):
    """One evaluator for all three, as the report holds a copy of each case for each evaluator."""

    async def evaluate_async(self, evaluation_case: EvaluationData) -> list[EvaluationOutput]:
        held = {name: holds(evaluation_case.input) for name, holds in RULES.items()}
        return [EvaluationOutput(score=passed, test_pass=passed, label=name) for name, passed in held.items()]


with Path(sys.argv[1]).open() as lines:
    cases = [Case(name=f"{run['task_id']}-{run['trial']}", input=run["traj"]) for run in map(json.loads, lines)]
report = Experiment(cases=cases, evaluators=[Rules()]).run_evaluations(lambda case: "recorded")
print(json.dumps(Counter(one.label for case in report.detailed_results for one in case if not one.test_pass)))
