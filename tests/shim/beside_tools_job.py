"""Keeps argv[2] small strings in each step, while the tool that argv[1] names is at work."""

import ctypes
import sys

step = ctypes.PyDLL(None).stepleak_step
kept = []


def train(pause=int):
    for number in range(40):
        kept.extend(f"{number:100}" for _ in range(int(sys.argv[2])))
        pause()
        step()


def in_greenlets():
    import greenlet

    main = greenlet.getcurrent()
    loop = greenlet.greenlet(train)
    while not loop.dead:
        loop.switch(main.switch)


def beside_a_subinterpreter():
    import _testcapi

    train(lambda: len(kept) % 1000 or _testcapi.run_in_subinterp("import json"))


{"greenlet": in_greenlets, "subinterpreter": beside_a_subinterpreter}.get(sys.argv[1], train)()
