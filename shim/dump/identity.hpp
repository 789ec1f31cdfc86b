// Who this process is: the first record of its file, and what its launcher says about its rank.
#pragma once

#include <string_view>

#include "base/guards.hpp"
#include "base/system.hpp"
#include "dump/payload.hpp"
#include "stepleak/format.hpp"

namespace stepleak::shim {

struct ProcessStart {
    format::Origin origin;
    long parent;
    Nanoseconds monotonic;
};

void describe_process(const Locked&, const ProcessStart& start, Payload& payload);

// A path in the dump that no other process has, on any host.
std::string_view new_file_path(const Locked&);

// Reads the environment, so call it only before the job has threads.
void write_launcher_properties(const Locked&);

}  // namespace stepleak::shim
