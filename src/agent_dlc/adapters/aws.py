"""The one place that makes AWS clients, and that puts their failures into words."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import boto3
import botocore.session
from botocore import credentials, exceptions
from botocore.config import Config

from agent_dlc.errors import InputError, ServiceError


class AwsRefusal(ServiceError):
    """AWS answered, with an error."""

    def __init__(self, message: str, code: str) -> None:
        super().__init__(message)
        self.code = code

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (str(self), self.code)


_READ_ATTEMPTS = 6
_PLAIN = {
    "NoSuchBucket": "no such bucket",
    "ExpiredToken": "the AWS credentials have expired",
    "ExpiredTokenException": "the AWS credentials have expired",
}


def client(service: str, session: Any = None, **config: Any) -> Any:
    """Make and use it within `calling`. Each has its own session, as boto3's shared one is not safe in threads."""
    session = session or boto3.Session()
    defaults: dict[str, Any] = {"connect_timeout": 10, "retries": {"mode": "standard"}}
    try:
        return session.client(service, config=Config(**defaults | config))
    except ValueError as error:
        raise ServiceError(f"the AWS settings are wrong: {error}") from None


def reader(service: str, region: str | None, role: str | None, external_id: str | None) -> Any:
    """A client for long reads: patient with throttling, and under a role that is renewed before it expires."""
    own = botocore.session.Session()
    session = boto3.Session(botocore_session=own, region_name=region)
    if (found := own.get_credentials()) is None:
        raise exceptions.NoCredentialsError
    if role:
        extra = {"RoleSessionName": "agent-dlc"} | ({"ExternalId": external_id} if external_id else {})
        fetcher = credentials.AssumeRoleCredentialFetcher(own.create_client, found, role, extra)
        assumed: Any = botocore.session.Session()
        # botocore has no public way to give a session credentials that renew themselves.
        assumed._credentials = credentials.DeferredRefreshableCredentials(fetcher.fetch_credentials, "assume-role")
        session = boto3.Session(botocore_session=assumed, region_name=region)
    attempts = {} if "AWS_MAX_ATTEMPTS" in os.environ else {"total_max_attempts": _READ_ATTEMPTS}
    return client(service, session, retries={"mode": "standard", **attempts})


@contextmanager
def calling(subject: str, **meanings: str) -> Iterator[None]:
    """Turns botocore's errors into short ones about `subject`. `meanings` words AWS's error codes."""
    try:
        yield
    except exceptions.NoCredentialsError:
        raise ServiceError(
            f"{subject}: no AWS credentials were found. Set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY"
        ) from None
    except exceptions.NoRegionError:
        raise ServiceError(f"{subject}: no AWS region is set. Set AWS_DEFAULT_REGION") from None
    except exceptions.ParamValidationError as error:
        raise InputError(f"{subject}: {str(error).splitlines()[-1].split(': ')[0]}") from None
    except exceptions.ClientError as error:
        details = error.response.get("Error", {})
        code = details.get("Code", "")
        reason = (_PLAIN | meanings).get(code) or f"AWS answered {code}: {details.get('Message', '')}"
        raise AwsRefusal(f"{subject}: {reason}", code) from None
    except exceptions.BotoCoreError as error:
        raise ServiceError(f"{subject}: {error}") from None
