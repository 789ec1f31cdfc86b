<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="stepleak" tests="2" failures="0" errors="0">
  <testsuite name="stepleak" tests="2" failures="0" errors="0" skipped="1">
    <testcase classname="stepleak" name="the run could show a leak">
      <system-out>No finding gates. Resident memory 14.7 MB, with no steady growth.
Run: 2026-12-29 16:38 UTC; python pinned/small_jobs.py keep; Python 3.12.15, stepleak 0.1.0
Unused suppression: policies/suppressed.toml:6 (It matches nothing)
Note: the limits are those of policies/suppressed.toml
</system-out>
    </testcase>
    <testcase classname="stepleak" name="finding 252d60d5" file="pinned/small_jobs.py">
      <skipped message="Kept for a plot (policies/suppressed.toml:1)"></skipped>
      <system-out>8.3 kB per step of Python objects (rank 0)
What: Keeps 1 bytearray per step
Objects: 1 bytearray per step
Held by: __main__.history -&#62; list -&#62; [*] -&#62; bytearray
Holder: python
Allocated: pinned/small_jobs.py:23 in keep
Next: stop adding to history, drop each item once it is used, or keep less of each; gc.collect() will not help
Does not gate: suppressed: Kept for a plot (policies/suppressed.toml:1)
    pinned/small_jobs.py:23 in keep
    pinned/small_jobs.py:83 in &#60;module&#62;
    ../sysdeps/nptl/libc_start_call_main.h:58 in __libc_start_call_main
    ../csu/libc-start.c:360 in __libc_start_main
</system-out>
    </testcase>
  </testsuite>
</testsuites>
