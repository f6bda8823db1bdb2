from typing import Any


def read(record: dict[str, Any]) -> list[dict[str, Any]] | None:
    if "acme_id" not in record:
        return None
    calls = [
        {"kind": "tool", "name": action["do"], "args": action.get("with"), "result": action.get("got")}
        for action in record["actions"]
    ]
    steps = [{"kind": "user", "text": record["question"]}, *calls, {"kind": "assistant", "text": record["reply"]}]
    return [{"session": record["acme_id"], "steps": steps}]
