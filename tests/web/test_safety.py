import json
import subprocess
import sys

import httpx
import pytest

from agent_dlc.web.access import Access

TOKEN = "a-long-enough-token"


def test_every_response_has_a_strict_policy(web):
    for path in ("/sign-in", "/absent", "/static/app.css"):
        policy = web().get(path).headers["content-security-policy"]
        assert ("default-src 'none'" in policy, "unsafe" in policy) == (True, False)


@pytest.mark.parametrize(
    ("host", "status"), [("localhost:1", 200), ("[::1]:1", 200), ("other.example", 400), ("[", 400)]
)
def test_only_known_hosts_are_served(web, host, status):
    assert web().get("/health", headers={"host": host}).status_code == status


def test_a_form_needs_its_own_origin_and_this_browsers_token(web):
    client = web()
    assert client.post("/sign-in", data={"name": "x"}).status_code == 403
    assert client.submit("/sign-in", name="x" * 200_000).status_code == 413
    assert "Kim" in client.submit("/sign-in", name="Kim", to="/sign-in").text
    for origin in ("http://127.0.0.1:81", "null"):
        client.headers["origin"] = origin
        assert client.submit("/sign-in", name="x").status_code == 403


def test_with_a_token_nothing_is_shown_before_sign_in(web):
    client = web(access=Access(token=TOKEN))
    assert client.get("/queue?q=a", follow_redirects=False).headers["location"] == "/sign-in?to=%2Fqueue%3Fq%3Da"
    assert client.submit("/sign-in", name="Kim", token="wrong").status_code == 401
    client.cookies[client.app.state.sign_ins.cookie("reviewer")] = "4b696d.9999999999.0.0"
    assert client.get("/absent").url.path == "/sign-in"
    client.cookies.clear()
    assert client.submit("/sign-in", name="Kim", token=TOKEN, to="//other.example").url == "http://127.0.0.1/"
    assert ">Kim</a>" in client.get("/absent").text


@pytest.mark.parametrize(
    ("peer", "name", "status"), [("127.0.0.2", "kim", 404), ("127.0.0.2", "", 401), ("127.0.0.3", "kim", 401)]
)
def test_only_the_trusted_proxy_may_name_the_reviewer(web, peer, name, status):
    client = web(access=Access(proxy_header="X-User", proxies=("127.0.0.2",)), peer=peer)
    assert client.get("/absent", headers={"x-user": name}).status_code == status


@pytest.mark.parametrize("flags", [("--host", "0.0.0.0"), ("--host", ""), ("--allow-host", "dlc.example")])
def test_it_refuses_to_start_in_the_open_without_sign_in(dlc, monkeypatch, flags):
    monkeypatch.delenv("DLC_TOKEN", raising=False)
    monkeypatch.setattr("socket.create_server", None)
    ran = dlc("serve", *flags)
    assert (ran.code, "sign-in is needed" in ran.err) == (2, True)


def test_the_command_serves_on_loopback():
    command = [sys.executable, "-c", "from agent_dlc.cli import main; main()", "serve", "--port=0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        try:
            url = json.loads(server.stdout.readline())["url"]
            assert (url.startswith("http://127.0.0.1:"), httpx.get(f"{url}health", timeout=60).text) == (True, "ok")
        finally:
            server.kill()
