#include "stacks/rule_cache.hpp"

#include <sys/syscall.h>

#include "base/system.hpp"

namespace stepleak::shim {
namespace {

using rule_cache::entries;

constinit std::size_t entry_count = 0;
constinit AddressRange shim_code, interpreter_code;
constinit std::atomic<int> forks_under_way{0};
constinit std::atomic<bool> deriving{false};

void empty_cache() {
    for (rule_cache::Entry& entry : entries) {
        if (entry.return_address.load(std::memory_order_relaxed) != 0) entry.return_address = 0;
    }
    entry_count = 0;
    ++rule_cache::generation;
}

CachedRule pack(const UnwindRule& rule, FrameId frame) {
    CachedRule packed{};
    packed.frame = static_cast<std::uint32_t>(frame);
    packed.offset = rule.offset / 8;
    packed.saved_bp_offset = rule.saved_bp_offset / 8;
    if (packed.offset * 8 == rule.offset && packed.saved_bp_offset * 8 == rule.saved_bp_offset) {
        packed.kind = static_cast<std::uint8_t>(rule.kind);
    }
    return packed;
}

FrameId frame_at(const Locked& locked, const Module& module, std::uintptr_t address) {
    if (module.id == ModuleId::none) return intern_frame(locked, {FrameKind::omitted});
    if (interpreter_code.contains(address) || shim_code.contains(address)) return FrameId::none;
    return intern_frame(locked,
                        {FrameKind::native, static_cast<std::uint32_t>(module.id), address - module.bias});
}

void store(std::uintptr_t return_address, CachedRule rule) {
    if (entry_count >= entries.size() / 4 * 3) empty_cache();
    std::size_t index = rule_cache::home_of(return_address);
    for (; entries[index].return_address != 0; index = (index + 1) & rule_cache::index_mask) {
        if (entries[index].return_address == return_address) return;
    }
    entries[index].rule.store(std::bit_cast<std::uint64_t>(rule), std::memory_order_relaxed);
    entries[index].return_address.store(return_address, std::memory_order_release);
    ++entry_count;
}

}  // namespace

CachedRule rule_cache::add(std::uintptr_t return_address) {
    CachedRule rule{};
    const Locked locked;
    if (!locked) return rule;
    run_on_side_stack(locked, [&] {
        const Module module = find_module(locked, return_address - 1);
        const FrameId frame = frame_at(locked, module, return_address);
        deriving = true;
        if (forks_under_way == 0) {
            rule = pack(derive_unwind_rule(locked, module, return_address), frame);
            store(return_address, rule);
        } else {
            rule = pack({}, frame);
            ++generation;  // This stack is cut short, and must not be remembered.
        }
        deriving = false;
    });
    return rule;
}

void hide_own_frames() { shim_code = range_of_module_at(address_of(&entries)); }

void hide_interpreter_frames(AddressRange interpreter) { interpreter_code = interpreter; }

void forget_rules_of_unloaded_modules(const Locked& locked) {
    run_on_side_stack(locked, [&locked] {
        if (retire_unloaded_modules(locked)) empty_cache();
    });
}

void pause_rule_derivation() {
    ++forks_under_way;
    while (deriving && tracking && !this_thread.holds_lock && owns_tables()) system_call(SYS_sched_yield);
}

void resume_rule_derivation() { --forks_under_way; }

void reset_rule_cache() {
    forks_under_way = 0;
    deriving = false;
    empty_cache();
}

}  // namespace stepleak::shim
