from agent_dlc.plugins import NOT_EXERCISED, PASS, Check, Example, Session, Verdict, error, fail


class NoRepeats(Check):
    """Fails when a tool succeeds twice with the same arguments."""

    key = "no_repeats"
    tool: str
    """The tool's name."""

    def score(self, session: Session, example: Example | None) -> Verdict:
        seen = []
        for index, step in session.of_kind("tool"):
            if step.name == self.tool and step.status == "ok":
                if step.args is None:
                    return error(f"the arguments of {self.tool} were not captured")
                if step.args in seen:
                    return fail(f"repeated a call of {self.tool}", [index])
                seen.append(step.args)
        return PASS if seen else NOT_EXERCISED
