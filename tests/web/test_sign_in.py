import html
import os
import re
import socket
import ssl
import subprocess
import threading
import zipfile
from pathlib import Path

import httpx
import pytest
import uvicorn
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed

from agent_dlc.runtime.project import Project
from agent_dlc.web.access import ATTEMPTS, Access
from agent_dlc.web.app import create_app
from tests.builders import NO_WIPE, call, says, user, write_lines, write_standard

TOKEN = "a-long-enough-token"
NGINX = Path("/usr/sbin/nginx")


def hidden(page):
    found = re.findall(r'type="hidden" name="([^"]+)" value="([^"]*)"', page.text)
    return {name: html.unescape(value) for name, value in found}


def name_on(page):
    found = re.search(r'class="who".*>(.*)</a>', page.text)
    return found and found[1]


def signed_in(web, token=TOKEN):
    client = web(access=Access(token=token))
    client.submit("/sign-in", name="Kim", token=token or "")
    return client


@pytest.fixture
def finding(dlc):
    folder = write_standard([NO_WIPE])
    dlc("observe", folder, "--source", write_lines("day.jsonl", [{"steps": [user(), call("wipe"), says()]}]))
    return "/findings/" + dlc("triage", "list", folder, "--json").json["findings"][0]["id"]


@pytest.mark.parametrize(("old", "new", "name"), [(TOKEN, TOKEN, "Kim"), (None, None, "Kim"), (TOKEN, TOKEN * 2, None)])
def test_a_sign_in_outlasts_a_restart_but_not_its_token(web, old, new, name):
    cookies, restarted = signed_in(web, old).cookies, web(access=Access(token=new))
    restarted.cookies = cookies
    assert name_on(restarted.get("/")) == name


def test_signing_out_ends_copies_of_the_cookie(web):
    client = signed_in(web)
    copy = dict(client.cookies)
    assert name_on(client.submit("/sign-out")) is None
    client.cookies = copy
    assert client.get("/").url.path == "/sign-in"


def test_two_workspaces_have_different_cookies(web, monkeypatch):
    first = set(signed_in(web).cookies)
    Path("other").mkdir()
    monkeypatch.chdir("other")
    assert len(first | set(signed_in(web).cookies)) == 4


def test_a_backup_lacks_the_key(web, dlc, finding):
    signed_in(web)
    dlc("backup", Path("backups").absolute())
    (backup,) = Path("backups").rglob("*.zip")
    assert [name for name in zipfile.ZipFile(backup).namelist() if "sign-in" in name] == []


def test_a_form_keeps_its_words_through_sign_in(web, finding):
    client, words = signed_in(web), 'Zoë said "<b>no</b>"'
    form = hidden(client.get(finding)) | {"action": "note", "words": words}
    client.cookies.clear()
    page = client.post(finding, data=form)
    for token in ("wrong", TOKEN):
        page = client.post("/sign-in", data=hidden(page) | {"name": "Kim", "token": token})
    assert html.unescape(re.search(r"<textarea.*?>(.*)</textarea>", page.text)[1]) == words
    assert "Zoë" not in client.get(finding).text
    client.post(finding, data=hidden(page) | {"words": words})
    assert "Zoë" in client.get(finding).text


def test_attempts_are_limited_but_not_for_those_signed_in(web, monkeypatch):
    client = signed_in(web)
    for _ in range(ATTEMPTS):
        client.submit("/sign-in", name="x", token="wrong")
    assert name_on(client.get("/")) == "Kim"
    client.cookies.clear()
    assert client.submit("/sign-in", name="x", token=TOKEN).status_code == 429
    assert client.get("/", headers={"authorization": f"Bearer {TOKEN}"}).status_code == 429
    monkeypatch.setattr("agent_dlc.web.access.ATTEMPT_SECONDS", 0)
    assert name_on(client.submit("/sign-in", name="Ana", token=TOKEN)) == "Ana"


def test_every_refusal_is_a_page(web):
    client = web()
    refusals = [
        client.get("/", headers={"host": "other.example"}),
        client.post("/queue", headers={"origin": "http://["}),
        client.post("/queue", data={"words": "x" * 200_000}),
        client.post("/queue", data={"words": "stale"}),
        web(access=Access(proxy_header="X-User", proxies=("127.0.0.2",))).get("/"),
    ]
    assert [one.status_code for one in refusals if "<h1>" in one.text] == [400, 403, 413, 403, 401]


@pytest.fixture
def behind_nginx(tmp_path):
    """A client through nginx, which ends TLS, drops the port from `Host`, and names the reviewer on /queue."""
    if not NGINX.exists():
        (pytest.fail if os.environ.get("DLC_TEST_STRICT") else pytest.skip)("nginx is missing: .ci/run installs it")
    prefix = tmp_path / "nginx"
    prefix.mkdir()
    certify = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key.pem -out cert.pem"
    names = ["-subj", "/CN=test", "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*certify.split(), *names], cwd=prefix, check=True, capture_output=True)
    listener = socket.create_server(("127.0.0.1", 0))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    temporary = "".join(f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi"))
    forward = f"""proxy_pass http://127.0.0.1:{listener.getsockname()[1]};
        proxy_set_header Host $host; proxy_set_header X-Forwarded-Proto https;"""
    (prefix / "nginx.conf").write_text(
        f"""daemon off; master_process off; pid nginx.pid; events {{}}
        http {{ access_log off; {temporary}
          server {{ listen 127.0.0.1:{port} ssl; ssl_certificate cert.pem; ssl_certificate_key key.pem;
            location / {{ {forward} proxy_set_header X-User ""; }}
            location /queue {{ {forward} proxy_set_header X-User "Zoë 李"; }} }} }}""",
        "utf-8",
    )
    access = Access(hosts=(f"dlc.example:{port}",), token=TOKEN, proxy_header="X-User", proxies=("127.0.0.1",))
    app = create_app(Project.open(), (), access)
    server = uvicorn.Server(uvicorn.Config(app, log_config=None, proxy_headers=False))
    thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
    thread.start()
    client = httpx.Client(
        base_url=f"https://127.0.0.1:{port}",
        headers={"host": f"dlc.example:{port}", "origin": f"https://dlc.example:{port}"},
        verify=ssl.create_default_context(cafile=prefix / "cert.pem"),
        follow_redirects=True,
        trust_env=False,
        timeout=60,
    )
    with listener, client, subprocess.Popen([NGINX, "-p", prefix, "-c", "nginx.conf", "-e", "error.log"]) as nginx:
        try:
            refused = retry_if_exception_type(httpx.ConnectError)
            retry(retry=refused, stop=stop_after_delay(30), wait=wait_fixed(0.05))(client.get)("/health")
            yield client
        finally:
            nginx.terminate()
            server.should_exit = True
            thread.join()


def test_behind_a_tls_proxy(finding, behind_nginx):
    client = behind_nginx
    assert name_on(client.get("/queue")) == "Zoë 李"
    page = client.post("/sign-in", data=hidden(client.get(finding)) | {"name": "Kim", "token": TOKEN})
    assert str(page.url) == f"{client.base_url}{finding}"
    assert [cookie.secure for cookie in client.cookies.jar] == [True, True]
    assert "Over TLS" in client.post(finding, data=hidden(page) | {"action": "note", "words": "Over TLS"}).text
