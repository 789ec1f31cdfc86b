// The executable and the libraries that stacks pass through. They are found without the loader's lock,
// which the job may hold while it waits for a thread that is allocating.
#pragma once

#include <cstdint>

#include "base/guards.hpp"
#include "stacks/stack_table.hpp"

namespace stepleak::shim {

enum class ModuleId : std::uint32_t { none };

struct Module {
    ModuleId id;
    AddressRange range;  // Empty once it is unloaded.
    Address bias;
    Address unwind_index;  // .eh_frame_hdr, or 0.
    std::uint64_t fingerprint;
    StringId path;
    StringId build_id;
};

// The module that holds code which the calling thread is running; its id is `none` for generated code.
Module find_module(const Locked&, Address address);
Module module_of(const Locked&, ModuleId id);

// Needs no lock, and records nothing. Empty outside all modules.
AddressRange range_of_module_at(Address address);

// True if any known module has gone since the last call.
bool retire_unloaded_modules(const Locked&);

void reset_modules();

}  // namespace stepleak::shim
