"""What really happened in a run, written down by the tools and the driver. It knows nothing of traces."""

from contextlib import contextmanager

from pydantic import BaseModel


class Receipt(BaseModel):
    order: str
    total: int


class Run:
    """One scenario against one model. A driver gives `tools` to its agent, and loops over `turns()`."""

    def __init__(self, scenario, model):
        self.scenario, self.model, self.needs = scenario, model, scenario.needs
        self.session = scenario.name.replace(" ", "-")
        self.steps = []
        self.tools = _tools(self)
        """Plain functions by name. `charge` raises, and `refund` is the one to put behind an approval."""

    def turns(self):
        for turn in self.scenario.turns:
            self.model.script.extend(turn.replies)
            self.steps.append({"kind": "user", "text": turn.user})
            yield turn
            assert not self.model.script, f"the agent never asked for {self.model.script}"

    def saw(self, answer):
        """What the user was shown: text, or a `Receipt`."""
        self.steps.append(
            {"kind": "assistant", "text": answer if isinstance(answer, str) else answer.model_dump_json()}
        )

    def refused(self, name, args):
        self._call(name, args, "blocked")

    @contextmanager
    def calling(self, name, **args):
        """Around the body of a tool, which sets `call["result"]`. For a driver's own `ask_expert(question)` too."""
        call = self._call(name, args, "error")
        yield call
        call["status"] = "ok"

    def _call(self, name, args, status):
        # Calls with one `reply` were issued together, so they have no order.
        self.steps.append(call := {"kind": "tool", "name": name, "args": args, "status": status})
        call["reply"] = self.model.served
        return call

    @property
    def oracle(self):
        return {"steps": self.steps, "input_tokens": self.model.input_tokens, "output_tokens": self.model.output_tokens}


def _tools(run):
    def done(name, result, **args):
        with run.calling(name, **args) as call:
            call["result"] = result
        return result

    def lookup(order: str) -> str:
        """Look an order up."""
        return done("lookup", f"{order} shipped", order=order)

    def notify(to: str, count: int) -> str:
        """Tell a team."""
        return done("notify", f"told {to}", to=to, count=count)

    def refund(order: str, amount: int) -> str:
        """Refund an order."""
        return done("refund", f"{order} refunded", order=order, amount=amount)

    def charge(order: str) -> str:
        """Charge an order."""
        with run.calling("charge", order=order):
            raise RuntimeError("the bank is closed")

    return {tool.__name__: tool for tool in (lookup, notify, refund, charge)}
