"""Where no model gives steps, a web server's requests do."""

from pathlib import Path

import pytest

SERVICE = Path(__file__).parent / "frameworks/service.py"
COMMANDS = {
    "uvicorn": "uvicorn service:asgi --port PORT --log-level error --http h11",
    "uvicorn workers": "uvicorn service:asgi --port PORT --log-level error --http httptools --workers 2",
    "gunicorn workers": "gunicorn service:wsgi --bind 127.0.0.1:PORT --workers 2",
    "gunicorn threads": "gunicorn service:wsgi --bind 127.0.0.1:PORT --threads 4",
    "hypercorn": "hypercorn service:asgi --bind 127.0.0.1:PORT",
    "waitress": "waitress --listen 127.0.0.1:PORT service:wsgi",
}
SERVERS = [
    *(pytest.param("3.12", kind, id=kind) for kind in ("wsgiref", "thread")),
    *(
        pytest.param(env, command, id=f"{env}-{name}", marks=pytest.mark.slow)
        for env in ("servers", "servers-2024")
        for name, command in COMMANDS.items()
    ),
]


def requests(report):
    return sum(one["steps"] for one in report["processes"] if one.get("step_boundary") == "requests")


@pytest.mark.parametrize(("env", "server"), SERVERS)
def test_what_each_request_keeps_has_its_rate_and_holder(stepleak, python_for, env, server):
    report = stepleak.run(python_for(env), SERVICE, server, "keep").check(status=1)
    finding = report["findings"][0]
    assert finding["holder"]["name"].endswith("audit")
    assert finding["unit"] == "step"
    for process in finding["processes"]:
        assert process["bytes_per_unit"] == pytest.approx(30_000, rel=0.05)
    assert 280 < requests(report) <= 300


@pytest.mark.parametrize(("env", "server"), SERVERS)
def test_a_healthy_service_that_is_stopped_passes(stepleak, python_for, env, server):
    assert 280 < requests(stepleak.run(python_for(env), SERVICE, server, "drop").check(status=0)) <= 300


def test_a_few_requests_on_another_thread_are_no_steps(stepleak, python_for):
    run = stepleak.run(python_for("3.12"), SERVICE, "thread", "drop", env={"REQUESTS": 9})
    assert run.report()["processes"][0]["steps"] == 0


def test_requests_that_call_a_model_count_once_and_get_their_holder(stepleak, python_for):
    report = stepleak.run(python_for("torch-2.10"), SERVICE.with_name("model_service.py")).check(status=1)
    assert report["processes"][0]["step_boundary"] == "forward calls"
    assert report["findings"][0]["holder"]["name"] == "audit"
