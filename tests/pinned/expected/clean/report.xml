<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="stepleak" tests="1" failures="0" errors="0">
  <testsuite name="stepleak" tests="1" failures="0" errors="0" skipped="0">
    <testcase classname="stepleak" name="the run could show a leak">
      <system-out>No finding gates. Resident memory 14.2 MB, with no steady growth.
Run: 2026-12-29 16:38 UTC; python pinned/small_jobs.py keep_nothing; Python 3.12.15, stepleak 0.1.0
</system-out>
    </testcase>
  </testsuite>
</testsuites>
