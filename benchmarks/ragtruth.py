"""The local judge on RAGTruth: `DLC_TEST_DATA=... python benchmarks/ragtruth.py tuning|held-out`.

A positive is an answer that the annotators found supported, as in `dlc calibrate`. F1 is for finding the unsupported
ones, as in the RAGTruth paper.
"""

import argparse
import gzip
import hashlib
import json
import os
import re
import shelve
import tempfile
from pathlib import Path

import numpy as np

from agent_dlc.adapters.judges.local import LocalJudge
from agent_dlc.checks.judged.claims import SUPPORTED, claims_of
from agent_dlc.runtime.hashing import content_hash

SHARE = 0.9
"""The share of supported claims at which an answer passes, chosen on the tuning part."""
FIGURES = ("balanced accuracy", "TPR", "TNR", "F1")


class Remembering(LocalJudge):
    """Keeps the model's raw probabilities, so that trying another bar costs nothing."""

    def __init__(self, model, kept):
        super().__init__(model)
        self.kept = kept

    def entailment(self, pairs):
        keys = {pair: content_hash([self.model, pair]) for pair in pairs}
        if new := [pair for pair, key in keys.items() if key not in self.kept]:
            self.kept.update(zip(map(keys.get, new), super().entailment(new), strict=True))
        return [self.kept[keys[pair]] for pair in pairs]


def part_of(source_id):
    return "held-out" if int(hashlib.sha256(str(source_id).encode()).hexdigest(), 16) % 2 else "tuning"


def questions(part):
    with gzip.open(Path(os.environ["DLC_TEST_DATA"], "ragtruth", "qa.jsonl.gz")) as lines:
        return [question for question in map(json.loads, lines) if part_of(question["source_id"]) == part]


def scored(judge, question):
    """For each answer: whether people found it supported, and the probability of each of its claims."""
    passages = re.split(r"(?m)^passage \d+:", question["source"]["passages"])[1:]
    answers = [(not each["labels"], claims_of(each["response"])) for each in question["responses"]]
    claims = [claim for _, each in answers for claim in each]
    chances = {claim: found.probability for claim, found in zip(claims, judge.support(claims, passages), strict=True)}
    return [(supported, [chances[claim] for claim in each]) for supported, each in answers]


def counts(scores, bar, share):
    """For each question: true passes, false fails, true fails and false passes. No claims is no pass."""
    table = np.zeros((len(scores), 4))
    for row, answers in zip(table, scores, strict=True):
        for supported, chances in answers:
            passed = bool(chances) and np.mean(np.array(chances) >= bar) >= share
            row[[(True, True), (True, False), (False, False), (False, True)].index((supported, passed))] += 1
    return table


def figures(totals):
    true_pass, false_fail, true_fail, false_pass = totals.T
    tpr, tnr = true_pass / (true_pass + false_fail), true_fail / (true_fail + false_pass)
    return np.array([(tpr + tnr) / 2, tpr, tnr, 2 * true_fail / (2 * true_fail + false_fail + false_pass)])


def described(table):
    """95% percentile intervals. Whole questions are resampled, because their answers share passages."""
    draws = np.random.default_rng(0).integers(len(table), size=(10_000, len(table)))
    lows, highs = np.nanpercentile(figures(table[draws].sum(1)), [2.5, 97.5], axis=1)
    rows = zip(FIGURES, figures(table.sum(0)), lows, highs, strict=True)
    return ", ".join(f"{name} {value:.2f} ({low:.2f}-{high:.2f})" for name, value, low, high in rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["tuning", "held-out"])
    parser.add_argument("--model")
    parser.add_argument("--keep", help="a file in which to keep the raw probabilities between runs")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch, shelve.open(options.keep or f"{scratch}/kept") as kept:
        judge = Remembering(options.model, kept)
        scores = [scored(judge, question) for question in questions(options.part)]
    labels = [supported for answers in scores for supported, _ in answers]
    print(f"{judge.identity}: {len(scores)} questions, {len(labels)} answers, {labels.count(False)} unsupported")
    for name, share in (f"min: {SHARE}", SHARE), ("min: 0.7", 0.7), ("flag everything", np.inf):
        print(f"{name:16}", described(counts(scores, SUPPORTED, share)))
    if options.part == "tuning":
        shares = (0.5, 0.6, 0.7, 0.75, 0.8, 0.9, 1)
        print("balanced accuracy by bar (down) and share (across)\n    ", *(f"{share:.2f}" for share in shares))
        for bar in (0.02, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9):
            print(f"{bar:.2f}", *(f"{figures(counts(scores, bar, share).sum(0))[0]:.2f}" for share in shares))


if __name__ == "__main__":
    main()
