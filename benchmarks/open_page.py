"""The size of the HTML report of 1,024 generated ranks, and the wall time until Chromium has drawn it.

~/.cache/stepleak/tools/bin/python benchmarks/open_page.py [STEPLEAK]
"""

import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright
from ranks import write_dump

RANKS = 1024
STEPS = 1000
ROUNDS = 7

# The second callback comes after the first frame is painted.
PAINTED = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


def seconds_to_open(report: Path) -> list[float]:
    times = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        for _ in range(ROUNDS):
            with browser.new_page(offline=True) as page:
                start = time.perf_counter()
                page.goto(report.as_uri())
                page.evaluate(PAINTED)
                times.append(time.perf_counter() - start)
                if page.locator("#ranks .cells span").count() != RANKS:
                    sys.exit("the page does not show every rank")
    return times


def main() -> None:
    stepleak = sys.argv[1] if len(sys.argv) > 1 else "stepleak"
    with tempfile.TemporaryDirectory() as folder:
        dump, report = Path(folder, "dump"), Path(folder, "report.html")
        write_dump(dump, RANKS, STEPS)
        subprocess.run([stepleak, "report", dump, "-o", report], check=True)
        times = seconds_to_open(report)
        print(f"{RANKS:,} ranks of {STEPS:,} steps: {report.stat().st_size / 1e6:.2f} MB")
        print(f"opens in {statistics.median(times):.2f} s ({min(times):.2f} to {max(times):.2f})")


if __name__ == "__main__":
    main()
