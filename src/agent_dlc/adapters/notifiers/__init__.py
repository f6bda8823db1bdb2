"""Notifiers, which send alerts. A new built-in one is a function, a line in `CHANNELS` and a name in the config."""

import json
import os
from typing import Any, Protocol

from agent_dlc.config.services import ChannelSettings
from agent_dlc.errors import ServiceError
from agent_dlc.runtime.registry import Registry, require_callable

Message = dict[str, str | None]


class Notifier(Protocol):
    """Sends one alert. It raises if that failed, and the alert is sent again by the next run."""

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


CHANNELS: dict[str, Notifier] = {"slack": _slack, "webhook": _webhook, "sns": _sns}


def _plugin_notifier(name: str, plugin: Any) -> Notifier:
    require_callable(plugin)

    def notify(address: str, message: Message) -> None:
        try:
            plugin(address, message)
        except ServiceError:
            raise
        except (Exception, SystemExit) as error:
            # Only the type is shown, as the message may quote the address, which is a secret.
            raise ServiceError(f"the notifier plug-in {name!r} failed ({type(error).__name__})") from None

    return notify


NOTIFIER_REGISTRY = Registry("notifier", CHANNELS, _plugin_notifier)


def send(settings: ChannelSettings, message: Message) -> None:
    if not (address := os.environ.get(settings.env, "").strip()):
        raise ServiceError("the environment variable that its `env` names is not set")
    NOTIFIER_REGISTRY.get(settings.type)(address, message)
