"""Compares a report with a case of an expected.json, whose rates are measured and whose lines, types,
holders and advice are model-labelled."""

from pathlib import Path


def innermost_line(site, file):
    return next((f.get("line") for f in site["frames"] if Path(f.get("file") or "").name == file), None)


def judge(case, status, report):
    """Yield (check, holds, what was seen) for each check that applies to the case."""
    findings = [finding for finding in report["findings"] if finding["gating"]]
    yield "verdict", status == int(case["leaks"]) and bool(findings) == case["leaks"], f"exit {status}"
    if "steps" in case:
        steps = max((process["steps"] for process in report["processes"]), default=0)
        yield "steps", steps == case["steps"], steps
    if not case["leaks"]:
        return
    yield "focus", len(findings) <= 3, f"{len(findings)} gating findings"
    top = findings[0] if findings else {}
    sites = top.get("sites", [])
    lines = [innermost_line(site, Path(case["file"]).name) for site in sites[:3]]
    if "lines" in case:
        yield "line", bool(set(lines) & set(case["lines"])), lines
    if "bytes_per_unit" in case:
        rate = sum(f["bytes_per_unit"] for f in findings if f["unit"] == case["unit"])
        yield "rate", 0.6 <= rate / case["bytes_per_unit"] <= 1.5, f"{rate:.0f} B/{case['unit']}"
    if "ranks" in case:
        ranks = sorted({rank for f in findings for rank in f["ranks"]})
        yield "ranks", ranks == case["ranks"], ranks
    if "type" in case:
        types = [entry["type"] for entry in top.get("objects", [])]
        yield "type", any(case["type"] in name for name in types), types[:5]
    if "holder" in case or "holder_kinds" in case:
        holder = top.get("holder") or {}
        kind, path = holder.get("kind"), " -> ".join(holder.get("path", []))
        yield (
            "holder",
            kind in case.get("holder_kinds", [kind]) and case.get("holder", "") in path,
            f"{kind} {path}",
        )
    if "one_holder" in case:
        paths = [top["holder"]["path"], *top["holder"].get("other_paths", [])]
        yield "one_holder", any(case["one_holder"] in path for path in paths), paths
    if "cause" in case:
        frames = sites[0]["frames"] if sites else []
        text = " ".join(f"{f.get('function')} {f.get('file')}:{f.get('line')}" for f in frames)
        yield "cause", all(part in text for part in case["cause"]), text[:120]
    if "advice" in case:
        yield "advice", case["advice"] in top.get("advice", ""), top.get("advice")


def misses(case, status, report):
    return [(check, seen) for check, holds, seen in judge(case, status, report) if not holds]
