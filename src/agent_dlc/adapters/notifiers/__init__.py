"""The places that alerts are sent to."""

import json
import os
from typing import Protocol

from agent_dlc.config.services import ChannelSettings
from agent_dlc.errors import ServiceError

Message = dict[str, str | None]


class Channel(Protocol):
    def __call__(self, address: str, message: Message, /) -> None: ...


def _webhook(address: str, message: Message) -> None:
    import httpx

    # The URL is a secret, which httpx's client would log and its errors may quote. Its transport logs no path.
    try:
        timeouts = {"timeout": httpx.Timeout(10).as_dict()}
        with httpx.HTTPTransport() as transport:
            status = transport.handle_request(
                httpx.Request("POST", address, json=message, extensions=timeouts)
            ).status_code
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        raise ServiceError(f"the request failed ({type(error).__name__})") from None
    if not 200 <= status < 300:
        raise ServiceError(f"it answered HTTP {status}")


def _slack(address: str, message: Message) -> None:
    text = (message["text"] or "")[:700].replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
    _webhook(address, {"text": f"{text} <{message['link']}|Open>" if message["link"] else text})


def _sns(address: str, message: Message) -> None:
    from agent_dlc.adapters.aws import calling, client

    region = next(iter(address.split(":")[3:]), None)
    with calling("SNS"):
        client("sns", region_name=region).publish(TopicArn=address, Message=json.dumps(message))


CHANNELS: dict[str, Channel] = {"slack": _slack, "webhook": _webhook, "sns": _sns}


def send(settings: ChannelSettings, message: Message) -> None:
    if not (address := os.environ.get(settings.env, "").strip()):
        raise ServiceError("the environment variable that its `env` names is not set")
    CHANNELS[settings.type](address, message)
