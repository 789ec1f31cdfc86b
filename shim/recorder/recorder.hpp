// Takes snapshots, and decides after each how closely to look at what follows.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>

#include "base/guards.hpp"
#include "dump/dump.hpp"

namespace stepleak::shim {

// What a source of memory does around snapshots. Each member may be null. To add a source, define one of
// these in sources/, and list it in entry/process.cpp. In a fast loop most steps pass without a call, but
// none whose number is on a ladder.
struct Source {
    // At start-up, and in a forked child, where it drops all that describes the parent.
    void (*start)() = nullptr;
    // Before a snapshot for which the job called the shim, so it may take the job's locks. Slow work keeps to
    // a budget of its own unless it is forced.
    void (*measure)(const Inside&, bool forced) = nullptr;
    // The same before a snapshot by time, on a thread with the GIL. That is in a hook, but in no signal
    // handler.
    void (*measure_at_tick)(const Inside&) = nullptr;
    // Before each snapshot: brings its sites up to date.
    void (*settle)(const Locked&, Boundary boundary) = nullptr;
    // After each snapshot: writes records about it. `number` counts the snapshots of that occasion.
    void (*describe)(const Locked&, std::uint32_t sequence, Boundary boundary,
                     std::uint64_t number) = nullptr;
    // After a snapshot for which the job called the shim, with neither guard. It may run Python code.
    void (*follow_up)(std::uint32_t sequence, const Occasion& occasion) = nullptr;
    // Several times a second while the job allocates, in a hook, before any snapshot by time.
    void (*poll)(const Inside&) = nullptr;
    // Before the end record.
    void (*finish)(const Locked&) = nullptr;
};

// Writes a snapshot and returns its sequence number, or 0 if none is taken any more. Safe in any hook.
std::uint32_t take_snapshot(const Locked&, const Occasion& occasion);

// Takes a snapshot where the job's own code called the shim, and then an object graph if one is due.
// The caller holds neither guard.
std::uint32_t reach_boundary(const Occasion& occasion);

// The same for a step of a declared kind. It does nothing if no kind has that name.
void reach_step(std::string_view kind);

// Call it between two tasks of a pool's worker, whose life may be too short for snapshots by time.
void reach_task();

// Says that a trial started at an earlier `construction` snapshot.
void confirm_trial(std::uint32_t sequence, std::string_view what);

// Asks for an object graph at the next boundary.
void add_graph_to_next_boundary();

// Whether two graphs were taken while the site grew.
bool has_graphs_of(const Locked&, SiteId site);

// Asks for a graph now if the interpreter gets to it. Safe in any hook, without the lock.
void request_graph();

// The sources are called at each of the next steps, however fast the loop, and then at growing gaps.
void look_closely_at_next_steps(const Locked&);

// The same for the next step alone.
void ask_for_full_snapshot(const Locked&);

// Ends a sleep of the hooks, without the lock. With the GIL, the ledger then has no block that has gone.
void wake_hooks(const Inside&);

// For polling.
bool wants_graph();
void poll_sources(const Inside&);

// In the parent, just before.
void note_fork();

// The interpreter has started to load a module.
void note_import();

// At start-up, in a forked child, and at each attaching. It also starts the sources.
void start_recorder(const Locked&, bool is_just_forked, std::span<const Source* const> sources);

// For a recording that ends while the job goes on: takes an object graph if exit would. It needs the GIL.
void take_last_graph();

// Takes the exit snapshot unless there is one, and ends the file. `status` is -1 if the job goes on.
void finish_recording(int status);
void finish_recording(const Inside&, int status);

}  // namespace stepleak::shim
