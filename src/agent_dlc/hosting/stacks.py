"""A CloudFormation stack, changed only through change sets."""

import json
import logging
import uuid
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import msgspec
from botocore.exceptions import WaiterError

from agent_dlc.adapters.aws import AwsRefusal, calling, client
from agent_dlc.errors import InputError, ServiceError

log = logging.getLogger(__name__)

_WAITER = {"Delay": 5, "MaxAttempts": 1080}
"""90 minutes: a host that fails to boot has 30, and so has the one that the rollback starts."""
_DESTRUCTIVE = ("Replace", "Remove")
_NEVER_CREATED = ("ROLLBACK_COMPLETE", "REVIEW_IN_PROGRESS")
_NOTHING_TO_DO = ("didn't contain changes", "No updates are to be performed")


class StackChange(msgspec.Struct):
    stack: str
    action: str
    """`Add`, `Modify`, `Replace` or `Remove`."""
    resource: str
    type: str


@dataclass(frozen=True)
class Stack:
    name: str

    def status(self) -> str | None:
        return self._described().get("StackStatus")

    def parameters(self) -> dict[str, str]:
        return {one["ParameterKey"]: one.get("ParameterValue", "") for one in self._live().get("Parameters", ())}

    def ids(self) -> dict[str, str]:
        """What AWS calls each resource."""
        return {one["LogicalResourceId"]: one["PhysicalResourceId"] for one in self._resources()}

    def apply(
        self, template: dict[str, Any], parameters: dict[str, str], *, dry_run: bool, keep: Collection[str] = ()
    ) -> list[StackChange]:
        """Refuses to replace or remove a resource in `keep`."""
        status = self.status()
        if status and status not in _NEVER_CREATED and not status.endswith("_COMPLETE"):
            raise ServiceError(f"the stack {self.name} is {status}. Wait for it, or fix it in CloudFormation")
        if status == "ROLLBACK_COMPLETE":
            if dry_run:
                return [StackChange(self.name, "Add", name, one["Type"]) for name, one in template["Resources"].items()]
            self.delete()
        is_new = status is None or status in _NEVER_CREATED
        with calling(f"the stack {self.name}"):
            cloud = client("cloudformation")
            proposed = {"StackName": self.name, "ChangeSetName": f"dlc-{uuid.uuid4().hex}"}
            cloud.create_change_set(
                **proposed,
                ChangeSetType="CREATE" if is_new else "UPDATE",
                TemplateBody=json.dumps(template),
                Parameters=[{"ParameterKey": key, "ParameterValue": value} for key, value in parameters.items()],
                Capabilities=["CAPABILITY_IAM"],
            )
            executed = False
            try:
                changes = self._changes(cloud, proposed)
                if lost := [one.resource for one in changes if one.resource in keep and one.action in _DESTRUCTIVE]:
                    raise InputError(f"this would replace {' and '.join(lost)} of {self.name}, which holds your data")
                if changes and not dry_run:
                    log.info("%s %s", "Creating" if is_new else "Updating", self.name)
                    cloud.execute_change_set(**proposed)
                    executed = True
                    self._wait(cloud, "stack_create_complete" if is_new else "stack_update_complete")
            finally:
                if not executed:
                    cloud.delete_change_set(**proposed)
                    if is_new:  # A change set for a new stack leaves an empty one.
                        cloud.delete_stack(StackName=self.name)
        return changes

    def removals(self) -> list[StackChange]:
        """What deleting it would remove."""
        return [
            StackChange(self.name, "Remove", one["LogicalResourceId"], one["ResourceType"]) for one in self._resources()
        ]

    def delete(self) -> None:
        if self.status():
            log.info("Deleting %s", self.name)
            with calling(f"the stack {self.name}"):
                cloud = client("cloudformation")
                cloud.delete_stack(StackName=self.name)
                self._wait(cloud, "stack_delete_complete")

    def _resources(self) -> list[dict[str, str]]:
        if not self._live():
            return []
        with calling(f"the stack {self.name}"):
            found = client("cloudformation").describe_stack_resources(StackName=self.name)["StackResources"]
        return [one for one in found if one.get("PhysicalResourceId")]

    def _live(self) -> dict[str, Any]:
        return {} if (found := self._described()).get("StackStatus") in _NEVER_CREATED else found

    def _described(self) -> dict[str, Any]:
        try:
            with calling(f"the stack {self.name}"):
                stack: dict[str, Any] = client("cloudformation").describe_stacks(StackName=self.name)["Stacks"][0]
        except AwsRefusal as refusal:
            if "does not exist" in str(refusal):
                return {}
            raise
        return stack

    def _changes(self, cloud: Any, proposed: dict[str, str]) -> list[StackChange]:
        try:
            cloud.get_waiter("change_set_create_complete").wait(**proposed, WaiterConfig=_WAITER | {"Delay": 2})
        except WaiterError as error:
            reason = (error.last_response or {}).get("StatusReason", str(error))
            if any(words in reason for words in _NOTHING_TO_DO):
                return []
            raise ServiceError(f"CloudFormation refuses the change to {self.name}: {reason}") from None
        pages = cloud.get_paginator("describe_change_set").paginate(**proposed)
        found = filter(None, pages.search("Changes[].ResourceChange"))
        changes = [StackChange(self.name, _action(one), one["LogicalResourceId"], one["ResourceType"]) for one in found]
        return changes or [StackChange(self.name, "Modify", "Parameters", "")]

    def _wait(self, cloud: Any, until: str) -> None:
        try:
            cloud.get_waiter(until).wait(StackName=self.name, WaiterConfig=_WAITER)
        except WaiterError as error:
            events = cloud.describe_stack_events(StackName=self.name)["StackEvents"]
            raise ServiceError(f"the stack {self.name} failed: {_first_failure(events) or error}") from None


def _action(change: dict[str, Any]) -> str:
    return "Replace" if change.get("Replacement") in ("True", "Conditional") else str(change["Action"])


def _first_failure(newest_first: list[dict[str, Any]]) -> str | None:
    """Of this operation. The failures after it are only its consequences."""
    found = None
    for event in newest_first:
        if event.get("ResourceStatusReason") == "User Initiated":
            break
        if event["ResourceStatus"].endswith("_FAILED"):
            found = f"{event['LogicalResourceId']}: {event.get('ResourceStatusReason')}"
    return found
