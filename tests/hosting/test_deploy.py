"""`infra/deploy` and `infra/destroy` against moto, which creates no secret or alarm and boots no host."""

import io
import json
import subprocess
import tarfile
from pathlib import Path

import pytest

from agent_dlc.cli.hosting import script
from agent_dlc.config import Config
from agent_dlc.hosting import deployment
from agent_dlc.hosting.package import host_template, package, template
from agent_dlc.hosting.policy import Placement, host_policy
from agent_dlc.hosting.secret import variables
from agent_dlc.hosting.stacks import _first_failure
from tests.builders import NO_WIPE, write_standard
from tests.conftest import Ran

pytestmark = pytest.mark.filterwarnings("ignore:Tried to parse")
HOST, DATA = "agent-dlc-main-host", "agent-dlc-main-data"


@pytest.fixture
def infra(aws, capsys, monkeypatch):
    write_standard([NO_WIPE])
    Path("dlc.yaml").write_text("sources: [s3://traces/prod/]\n")
    monkeypatch.setattr(deployment, "package", Path.read_bytes)  # The wheel is slow to build, and tested below.

    def run(*args):
        with pytest.raises(SystemExit) as stop:
            script(*args)
        return Ran(stop.value.code or 0, *capsys.readouterr())

    return run


def stacks(aws):
    found = aws.client("cloudformation").list_stacks()["StackSummaries"]
    return {one["StackName"]: one["StackStatus"] for one in found if one["StackStatus"] != "DELETE_COMPLETE"}


def deployed(aws, stack):
    body = aws.client("cloudformation").get_template(StackName=stack)["TemplateBody"]
    return json.loads(body) if isinstance(body, str) else body


def volumes(aws):
    found = aws.client("ec2").describe_volumes(Filters=[{"Name": "size", "Values": ["50"]}])["Volumes"]
    return [one["VolumeId"] for one in found]


def test_a_deployment_from_its_dry_run_to_its_end(infra, aws):
    planned = infra("deploy", "standard", "--dry-run", "--json")
    assert planned.code == 0, planned.err
    assert {"Bucket", "Volume", "Host"} <= {one["resource"] for one in planned.json["changes"]}
    assert (stacks(aws), aws.client("s3").list_buckets()["Buckets"]) == ({}, [])

    first = infra("deploy", "standard", "--volume-size", "50", "--json")
    assert first.code == 0, first.err
    assert stacks(aws) == {DATA: "CREATE_COMPLETE", HOST: "CREATE_COMPLETE"}
    s3, bucket, made = aws.client("s3"), first.json["storage"].removeprefix("s3://"), volumes(aws)
    assert len(made) == 1
    assert infra("deploy", "standard", "--json").json["changes"] == []

    Path("dlc.yaml").write_text("sources: [s3://other/live/]\n")
    write_standard([NO_WIPE], "second", name="second")
    assert "Dry run" in infra("deploy", "standard", "second", "--dry-run").out
    assert "other/live" not in json.dumps(deployed(aws, HOST))
    update = infra("deploy", "standard", "second", "--json")
    assert update.code == 0, update.err
    assert {one["stack"] for one in update.json["changes"]} == {HOST}
    resources = deployed(aws, HOST)["Resources"]
    assert ("other/live" in json.dumps(resources), "traces/prod" in json.dumps(resources)) == (True, False)
    alarms = [one["Properties"] for one in resources.values() if one["Type"] == "AWS::CloudWatch::Alarm"]
    watched = [one["Metrics"][0]["MetricStat"]["Metric"]["Dimensions"] for one in alarms]
    assert watched == [[{"Name": "Standard", "Value": name}] for name in ("second", "test")]

    s3.put_object(Bucket=bucket, Key="backups/one", Body=b"kept")
    assert infra("destroy", "--dry-run").code == 0
    assert set(stacks(aws)) == {DATA, HOST}
    assert infra("destroy").code == 0
    assert (set(stacks(aws)), volumes(aws)) == ({DATA}, made)
    assert infra("deploy", "standard", "--json").json["storage"] == first.json["storage"]
    assert s3.get_object(Bucket=bucket, Key="backups/one")["Body"].read() == b"kept"

    assert infra("destroy", "--delete-data", "yes").code == 2
    ended = infra("destroy", "--delete-data", "main")
    assert ended.code == 0, ended.err
    assert (stacks(aws), volumes(aws), s3.list_buckets()["Buckets"]) == ({}, [], [])
    assert "no deployment" in infra("destroy").err


def test_the_templates_close_what_moto_does_not_check():
    data, host = (template(name)["Resources"] for name in ("data", "host"))
    assert data["Volume"]["Properties"]["Encrypted"]
    assert all(data[name]["DeletionPolicy"].startswith("Retain") for name in ("Volume", "Bucket", "Secret"))
    assert list(data["Bucket"]["Properties"]["PublicAccessBlockConfiguration"].values()) == [True] * 4
    assert data["Bucket"]["Properties"]["VersioningConfiguration"] == {"Status": "Enabled"}
    assert "Ingress" not in json.dumps(host)


def test_the_template_that_is_sent_passes_cfn_lint():
    from cfnlint.api import lint

    place = Placement("aws", "us-east-1", "123456789012", "bucket", "arn:aws:sns:us-east-1:123456789012:topic")
    policy = host_policy(Config(sources=["s3://traces/prod/", "cloudwatch:///app"]), place)
    assert lint(json.dumps(host_template(policy, ["shop", "Café ${x}"]))) == []


def test_an_update_cannot_lose_the_volume(infra, aws):
    infra("deploy", "standard")
    elsewhere = max(aws.client("ec2").describe_subnets()["Subnets"], key=lambda one: one["AvailabilityZone"])
    assert "the data volume in us-east-1a" in infra("deploy", "standard", "--subnet", elsewhere["SubnetId"]).err
    assert "cannot shrink" in infra("deploy", "standard", "--volume-size", "10").err
    assert stacks(aws) == {DATA: "CREATE_COMPLETE", HOST: "CREATE_COMPLETE"}


@pytest.mark.parametrize(
    ("settings", "options", "cause"),
    [
        ("{}", [], "no `sources`"),
        ("sources: [traces/]", [], "cannot read the folder"),
        ("sources: ['s3://traces/*']", [], "IAM policy"),
        ("{sources: [s3://a], schedule: {nightly: off}}", [], "is off"),
        ("{sources: [s3://a], alerts: {metrics: {region: eu-west-1}}}", [], "the alarm is in us-east-1"),
        ("sources: [s3://a]", ["--name", "My Team"], "small letters"),
        ("sources: [s3://a]", ["--prefect-url", "https://p/api\nEND\nreboot"], "Prefect API"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_made(infra, aws, settings, options, cause):
    Path("dlc.yaml").write_text(settings)
    ran = infra("deploy", "standard", *options)
    assert (ran.code, cause in ran.err, stacks(aws)) == (2, True, {})


def test_the_host_gets_the_wheel_and_only_what_git_tracks():
    for name in ("dlc.yaml", "agent.py", ".env"):
        Path(name).write_text("{}")
    subprocess.run("git init -q && git add agent.py", shell=True, check=True)
    code = package(Path("dlc.yaml"))
    with tarfile.open(fileobj=io.BytesIO(code)) as archive:
        names = archive.getnames()
        assert archive.getmember("host/boot").mode == 0o755
    assert [name for name in names if name.startswith("project/")] == ["project/agent.py", "project/dlc.yaml"]
    assert sum(name.endswith(".whl") for name in names) == 1
    Path("agent.py").touch()
    assert package(Path("dlc.yaml")) == code


def test_a_failed_stack_is_explained_by_the_first_failure_of_this_change():
    events = [
        ("Stack", "UPDATE_ROLLBACK_COMPLETE", None),
        ("Role", "UPDATE_FAILED", "cancelled"),
        ("Host", "UPDATE_FAILED", "FAILURE signal"),
        ("Stack", "UPDATE_IN_PROGRESS", "User Initiated"),
        ("Old", "CREATE_FAILED", "last week"),
    ]
    keys = ("LogicalResourceId", "ResourceStatus", "ResourceStatusReason")
    assert _first_failure([dict(zip(keys, one, strict=True)) for one in events]) == "Host: FAILURE signal"


@pytest.mark.parametrize("value", ["hunter2", '["hunter2"]', '{"a b": "hunter2"}', '{"A": ["hunter2"]}'])
def test_a_wrong_secret_is_refused_without_being_quoted(aws, value):
    aws.client("secretsmanager").create_secret(Name="s", SecretString=value)
    with pytest.raises(deployment.InputError, match="the secret s") as refusal:
        variables("s")
    assert "hunter2" not in str(refusal.value)
