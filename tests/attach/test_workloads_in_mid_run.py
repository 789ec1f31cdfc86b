"""An attaching in the middle of a lengthened workload finds what a preloaded run of it does."""

import json
import re
from pathlib import Path

import pytest

from support.attaching import FOLDER, attach_in_mid_run
from support.programs import ROOT
from support.scoring import innermost_line

WORKLOADS = ROOT / "tests/workloads"
CASES = {case["name"]: case for case in json.loads((WORKLOADS / "expected.json").read_text())}
TIMES_AS_LONG = 4
QUICK = ("two_rank_feature_statistics", "classifier_loss_curve")
NAMES = (
    *QUICK,
    *(
        "lost_dtensor_specs",
        "checkpointed_fourier_features",
        "actor_policy_export",
        "regression_running_average",
    ),
    *("feature_distillation", "staged_step_pipeline", "autoencoder_with_validation", "gradient_telemetry"),
    *("subgroup_loss_averaging", "sentence_embedding_extraction", "c_library_text_records"),
    *(
        "lost_dtensor_specs_fixed",
        "progressive_unfreezing",
        "sharded_table_lookup",
        "micro_batch_accumulation",
    ),
    *("periodic_checkpoint_and_eval", "manual_gradient_averaging"),
)
LOOP = r"(for \w+ in )range\(((?:STEPS|BATCHES)\b.*|100)\):"


def lengthened(case, folder):
    source = (WORKLOADS / case["file"]).read_text()
    source = re.sub(r"^(STEPS|BATCHES) = ", rf"\1 = {TIMES_AS_LONG} * ", source, flags=re.MULTILINE)
    source, loops = re.subn(LOOP, r"\1__import__('paced').steps(\2):", source)
    assert loops == 1
    script = folder / Path(case["file"]).name
    script.write_text(source)
    return script


def summary(report, script):
    findings = [finding for finding in report["findings"] if finding["gating"]]
    if not findings:
        return report["verdict"], 0
    top = findings[0]
    holder = top["holder"]
    line = innermost_line(top["sites"][0], script.name)
    return (report["verdict"], line, holder["kind"], holder.get("name"), top["ranks"]), sum(
        f["bytes_per_unit"] for f in findings
    )


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=() if name in QUICK else pytest.mark.slow) for name in NAMES]
)
def test_it_finds_what_a_preloaded_run_does(stepleak, python_for, name):
    case, folder = CASES[name], stepleak.folder
    script = lengthened(case, folder)
    command, env = (python_for(case["env"]), script, *case.get("args", ())), {"PYTHONPATH": FOLDER}
    run = attach_in_mid_run(stepleak, *command)
    preloaded = stepleak.run(*command, env=env)
    facts, rate = summary(run.check(status=int(case["leaks"])), script)
    expected_facts, expected_rate = summary(preloaded.report(), script)
    print(name, facts, rate, expected_rate, run.job.output, sep="\n")
    assert facts == expected_facts
    assert rate == pytest.approx(expected_rate, rel=0.25)
    if "seed" in script.read_text():
        # The result comes last. Before it Gloo's ranks greet at once, and their words may mingle.
        assert run.job_output.splitlines()[-1:] == preloaded.job.stdout.splitlines()[-1:]
        assert sorted(run.job_output) == sorted(preloaded.job.stdout)
