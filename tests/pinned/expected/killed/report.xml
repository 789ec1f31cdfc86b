<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="stepleak" tests="2" failures="0" errors="1">
  <testsuite name="stepleak" tests="2" failures="0" errors="1" skipped="0">
    <testcase classname="stepleak" name="the run could show a leak">
      <error type="inconclusive" message="small_jobs.py (pid 9450): the recording has no end; the process was killed or is still running, or its file is truncated">Run: 2026-12-29 16:38 UTC; python pinned/small_jobs.py get_killed 0; Python 3.12.15, stepleak 0.1.0
Incomplete: small_jobs.py (pid 9450): the recording has no end; the process was killed or is still running, or its file is truncated
</error>
    </testcase>
    <testcase classname="stepleak" name="finding 252d60d5" file="pinned/small_jobs.py">
      <system-out>64 B per step of Python objects (rank 0)
What: Python objects pile up, about 63 B each
Allocated: pinned/small_jobs.py:23 in keep
Next: find what keeps the result of this line, and drop or free it
    pinned/small_jobs.py:23 in keep
    pinned/small_jobs.py:38 in get_killed
    pinned/small_jobs.py:83 in &#60;module&#62;
    ../sysdeps/nptl/libc_start_call_main.h:58 in __libc_start_call_main
    ../csu/libc-start.c:360 in __libc_start_main
</system-out>
    </testcase>
  </testsuite>
</testsuites>
[stderr] stepleak: small_jobs.py (pid 9450): the recording has no end; the process was killed or is still running, or its file is truncated
