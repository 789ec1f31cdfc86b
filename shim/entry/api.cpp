// The C API. Programs reach it through stepleak.h, and other languages by these names.
#include <string_view>

#include "base/options.hpp"
#include "base/symbols.hpp"
#include "recorder/recorder.hpp"

using namespace stepleak::shim;

namespace {

std::string_view label_of(const char* name) { return name != nullptr ? name : ""; }

}  // namespace

STEPLEAK_EXPORT void stepleak_step() { reach_step("explicit"); }

STEPLEAK_EXPORT void stepleak_trial() { reach_boundary({Boundary::explicit_trial}); }

STEPLEAK_EXPORT void stepleak_mark(const char* name) { reach_boundary({Boundary::mark, label_of(name)}); }

// A mark with an object graph.
STEPLEAK_EXPORT void stepleak_snapshot(const char* name) {
    add_graph_to_next_boundary();
    reach_boundary({Boundary::mark, label_of(name)});
}

// Null if nothing is being recorded.
STEPLEAK_EXPORT const char* stepleak_dump_directory() { return tracking ? options.directory : nullptr; }

// The header's inline functions have the plain names, so they call these.
STEPLEAK_EXPORT void stepleak_shim_step() __attribute__((alias("stepleak_step")));
STEPLEAK_EXPORT void stepleak_shim_trial() __attribute__((alias("stepleak_trial")));
STEPLEAK_EXPORT void stepleak_shim_mark(const char* name) __attribute__((alias("stepleak_mark")));
