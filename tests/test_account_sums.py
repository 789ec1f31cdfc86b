"""Whatever a dump's gauges and sites say, each account's parts sum to the outside figure."""

import random

import pytest

from support.product import Run
from support.random_usage import made_up


@pytest.mark.parametrize("seed", range(40))
def test_parts_sum_to_the_root(tmp_path, seed):
    chance = random.Random(seed)
    ranks = chance.randint(1, 3)
    roots = {}
    for rank in range(ranks):
        writer, roots[100 + rank] = made_up(chance, pid=100 + rank, rank=rank, world_size=ranks)
        writer.end().save(tmp_path)
    if chance.random() < 0.5:
        made_up(chance, pid=200, parent_pid=100, origin="fork", start_ms=1)[0].end().save(tmp_path)
    report = Run(None, tmp_path).report()

    accounts = list(report["accounts"])
    assert len(accounts) == 7
    for process in report["processes"]:
        own = process.get("memory", {}).get("accounts", [])
        accounts += own
        if process["pid"] in roots:
            assert len(own) == 7
            for account in own:
                assert account["total"] in roots[process["pid"]][account["resource"], account.get("device")]
    for account in accounts:
        assert sum(account["parts"].values()) == account["total"]
        assert sum(account["rates"].values()) == pytest.approx(account["per_unit"])
    # The job has what its processes have.
    host = next(account for account in report["accounts"] if account["resource"] == "host_memory")
    if len(report["processes"]) == ranks:
        totals = [process["memory"]["accounts"][0]["total"] for process in report["processes"]]
        assert host["total"] == sum(totals)
