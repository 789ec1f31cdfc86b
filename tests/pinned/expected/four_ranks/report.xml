<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="stepleak" tests="2" failures="1" errors="0">
  <testsuite name="stepleak" tests="2" failures="1" errors="0" skipped="0">
    <testcase classname="stepleak" name="the run could show a leak">
      <system-out>1 finding is over the limits.
Run: 2026-12-29 16:38 UTC; sh -c ... sh /tmp/job/cache/stepleak-workloads/torch-2.10/bin/python pinned/small_jobs.py keep_on_odd_ranks; Python 3.12.15, stepleak 0.1.0
</system-out>
    </testcase>
    <testcase classname="stepleak" name="finding 252d60d5" file="pinned/small_jobs.py">
      <failure type="leak" message="40.3 kB per step of Python objects (ranks 0-3)">40.3 kB per step of Python objects (ranks 0-3)
What: Keeps 1 bytearray per step, in each process
Objects: 2 bytearray per step
Held by: __main__.history -&#62; list -&#62; [*] -&#62; bytearray
Holder: python
Allocated: pinned/small_jobs.py:23 in keep
Next: stop adding to history, drop each item once it is used, or keep less of each; gc.collect() will not help
    pinned/small_jobs.py:23 in keep
    pinned/small_jobs.py:29 in keep_on_odd_ranks
    pinned/small_jobs.py:83 in &#60;module&#62;
    ../sysdeps/nptl/libc_start_call_main.h:58 in __libc_start_call_main
    ../csu/libc-start.c:360 in __libc_start_main
</failure>
    </testcase>
  </testsuite>
</testsuites>
