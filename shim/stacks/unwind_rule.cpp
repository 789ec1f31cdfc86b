// libunwind takes microseconds for a step, and its local mode takes the loader's lock, trusts the stack
// and writes to a pipe whose descriptors the job may have reused. So it runs in its remote mode, once
// for each return address, on registers that hold symbols instead of values. Where the results point
// gives the rule.
#include "stacks/unwind_rule.hpp"

#include <fcntl.h>
#include <libunwind.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "base/fixed_text.hpp"
#include "base/symbols.hpp"
#include "base/system.hpp"

namespace stepleak::shim {
namespace {

struct UnwindRule {
    RuleKind kind = RuleKind::outermost;
    std::int32_t offset = 0;
    std::int32_t saved_ip_offset = 0;  // From the caller's stack pointer,
    std::int32_t saved_bp_offset = 0;  // and 0 if bp is unchanged.
};

struct Libunwind {
    decltype(&unw_create_addr_space) create_address_space;
    decltype(&unw_init_remote) init_remote;
    decltype(&unw_step) step;
    decltype(&unw_get_reg) get_register;
    int (*search_table)(unw_addr_space_t, unw_word_t, unw_dyn_info_t*, unw_proc_info_t*, int, void*);
    unw_addr_space_t address_space;
};

constinit Libunwind libunwind{};

#define STEPLEAK_QUOTE(name) #name
#define STEPLEAK_NAME_OF(macro) STEPLEAK_QUOTE(macro)

// A symbolic value is a base in the top byte and an offset around the middle of the rest.
enum Base : std::uint8_t { real_address, stack_pointer, frame_pointer, other_register, first_load };

constexpr unw_word_t symbol(std::uint64_t base) { return base << 56 | std::uint64_t{1} << 55; }
constexpr std::uint64_t base_of(unw_word_t value) { return value >> 56; }
constexpr std::int32_t offset_of(unw_word_t value) {
    return static_cast<std::int32_t>(value - symbol(base_of(value)));
}

struct Probe {
    Module module;
    unw_word_t instruction;
    bool has_table = false;
    std::array<unw_word_t, 32> loads{};  // The symbolic addresses that were read.
    std::size_t load_count = 0;

    // The address that `value` was read from; 0 if it was not read from the stack.
    [[nodiscard]] unw_word_t source_of(unw_word_t value) const {
        const std::uint64_t index = base_of(value) - first_load;
        return index < load_count && offset_of(value) == 0 ? loads[index] : 0;
    }
};

int find_procedure(unw_addr_space_t space, unw_word_t instruction, unw_proc_info_t* procedure,
                   int needs_unwind_info, void* context) {
    // Version 1, with the encodings that every linker uses: a sorted table of 4-byte pairs at byte 12.
    constexpr std::uint32_t usual_header = 0x3b031b01;
    auto& probe = *static_cast<Probe*>(context);
    const Address index = probe.module.unwind_index;
    if (!probe.module.range.contains(instruction) || load<std::uint32_t>(index) != usual_header) {
        return -UNW_ENOINFO;
    }
    unw_dyn_info_t table{};
    table.start_ip = probe.module.range.start;
    table.end_ip = probe.module.range.end;
    table.format = UNW_INFO_FORMAT_REMOTE_TABLE;
    table.u.rti.segbase = index;
    table.u.rti.table_data = index + 12;
    table.u.rti.table_len = load<std::uint32_t>(index + 8);
    const int result =
        libunwind.search_table(space, instruction, &table, procedure, needs_unwind_info, context);
    if (result >= 0) probe.has_table = true;
    return result;
}

int access_memory(unw_addr_space_t /*space*/, unw_word_t address, unw_word_t* value, int write,
                  void* context) {
    auto& probe = *static_cast<Probe*>(context);
    if (write != 0) return -UNW_EINVAL;
    if (probe.module.range.contains(address)) {
        *value = load<unw_word_t>(address);
        return 0;
    }
    if (base_of(address) == real_address || probe.load_count == probe.loads.size()) return -UNW_EINVAL;
    *value = symbol(first_load + probe.load_count);
    probe.loads[probe.load_count++] = address;
    return 0;
}

int access_register(unw_addr_space_t /*space*/, unw_regnum_t number, unw_word_t* value, int write,
                    void* context) {
    if (write != 0) return -UNW_EINVAL;
    *value = symbol(other_register);
    if (number == dwarf_ip) *value = static_cast<Probe*>(context)->instruction;
    if (number == dwarf_sp) *value = symbol(stack_pointer);
    if (number == dwarf_bp) *value = symbol(frame_pointer);
    return 0;
}

UnwindRule rule_from(const Probe& probe, unw_word_t ip, unw_word_t sp, unw_word_t bp) {
    if (base_of(probe.source_of(ip)) != base_of(sp)) return {};
    const auto saved_ip_offset = static_cast<std::int32_t>(probe.source_of(ip) - sp);
    if (const unw_word_t slot = probe.source_of(sp); base_of(slot) == frame_pointer) {
        if (probe.source_of(bp) != symbol(frame_pointer)) return {};
        return {RuleKind::stored_near_bp, offset_of(slot), saved_ip_offset};
    }
    if (base_of(sp) != stack_pointer && base_of(sp) != frame_pointer) return {};
    UnwindRule rule{base_of(sp) == stack_pointer ? RuleKind::above_sp : RuleKind::above_bp, offset_of(sp),
                    saved_ip_offset};
    if (bp == symbol(frame_pointer)) return rule;
    if (base_of(probe.source_of(bp)) != base_of(sp)) return {};
    rule.saved_bp_offset = static_cast<std::int32_t>(probe.source_of(bp) - sp);
    return rule;
}

void* open_libunwind() {
    static constinit PathText beside_shim;
    Dl_info shim{};
    if (dladdr(reinterpret_cast<void*>(&load_libunwind), &shim) != 0) {
        std::string_view folder = shim.dli_fname;
        folder.remove_suffix(last_piece(folder, "/").size());
        beside_shim << folder;
    }
    beside_shim << "libstepleak-unwind.so";
    // Opening it locally keeps its _Unwind functions and its backtrace from replacing the job's.
    void* handle = open_library(beside_shim.c_str(), RTLD_NOW);
    return handle != nullptr ? handle : open_library(system_libunwind, RTLD_NOW);
}

// Before 1.7, libunwind opens its pipe on first use even in remote mode. It takes the two lowest free
// descriptors, which the job would notice.
void initialise_without_pipe() {
    std::array<int, 2> lowest{};
    if (system_call(SYS_pipe2, lowest.data(), O_CLOEXEC) != 0) return;
    for (const int descriptor : lowest) system_call(SYS_close, descriptor);
    Probe probe{};
    unw_cursor_t cursor;
    libunwind.init_remote(&cursor, libunwind.address_space, &probe);

    std::array<struct stat, 2> ends{};
    for (std::size_t i = 0; i < ends.size(); ++i) system_call(SYS_fstat, lowest[i], &ends[i]);
    if (!S_ISFIFO(ends[0].st_mode) || ends[0].st_ino != ends[1].st_ino) return;
    for (const int descriptor : lowest) system_call(SYS_close, descriptor);
}

// Some kernels give that code a table, which describes no ordinary frame.
bool is_signal_return(const Module& module, Address code) {
    return module.range.contains(code + signal_return.size() - 1) &&
           load<std::remove_const_t<decltype(signal_return)>>(code) == signal_return;
}

UnwindRule derive_unwind_rule(const Locked& /*locked*/, const Module& module, Address return_address) {
    if (libunwind.address_space == nullptr || module.unwind_index == 0) return {};
    if (is_signal_return(module, return_address)) return {};
    Probe probe{module, return_address - 1};  // The call may be the last instruction of its function.
    unw_cursor_t cursor;
    if (libunwind.init_remote(&cursor, libunwind.address_space, &probe) < 0) return {};
    // Without a table libunwind guesses from bp, which is an ordinary register in much code.
    if (libunwind.step(&cursor) <= 0 || !probe.has_table) return {};
    unw_word_t ip = 0;
    unw_word_t sp = 0;
    unw_word_t bp = 0;
    if (libunwind.get_register(&cursor, UNW_REG_IP, &ip) < 0 ||
        libunwind.get_register(&cursor, dwarf_sp, &sp) < 0 ||
        libunwind.get_register(&cursor, dwarf_bp, &bp) < 0) {
        return {};
    }
    return rule_from(probe, ip, sp, bp);
}

using rule_cache::entries;

constinit std::size_t entry_count = 0;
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
    const SavedSlots slots{rule.saved_ip_offset / 8, rule.saved_bp_offset / 8};
    packed.slots = pack_slots(slots, packed.offset);
    if (packed.offset * 8 == rule.offset && rule.saved_ip_offset % 8 == 0 && rule.saved_bp_offset % 8 == 0 &&
        unpack_slots(packed.slots, packed.offset) == slots) {
        packed.kind = static_cast<std::uint8_t>(rule.kind);
    }
    return packed;
}

FrameId frame_at(const Locked& locked, const Module& module, Address address) {
    if (module.id == ModuleId::none) return intern_frame(locked, {FrameKind::omitted});
    if (interpreter_code.contains(address) || shim_code.contains(address)) return FrameId::none;
    return intern_frame(locked,
                        {FrameKind::native, static_cast<std::uint32_t>(module.id), address - module.bias});
}

void store(Address return_address, CachedRule rule) {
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

bool load_libunwind() {
    void* library = open_libunwind();
    if (library == nullptr ||
        !resolve(STEPLEAK_NAME_OF(unw_create_addr_space), libunwind.create_address_space, library) ||
        !resolve(STEPLEAK_NAME_OF(unw_init_remote), libunwind.init_remote, library) ||
        !resolve(STEPLEAK_NAME_OF(unw_step), libunwind.step, library) ||
        !resolve(STEPLEAK_NAME_OF(unw_get_reg), libunwind.get_register, library) ||
        !resolve(STEPLEAK_NAME_OF(UNW_OBJ(dwarf_search_unwind_table)), libunwind.search_table, library)) {
        return false;
    }
    unw_accessors_t accessors{};
    accessors.find_proc_info = find_procedure;
    accessors.put_unwind_info = [](unw_addr_space_t, unw_proc_info_t*, void*) {};
    accessors.get_dyn_info_list_addr = [](unw_addr_space_t, unw_word_t*, void*) -> int {
        return -UNW_ENOINFO;
    };
    // On aarch64, a step through code with no table calls this, set or not.
    accessors.get_proc_name = [](unw_addr_space_t, unw_word_t, char*, std::size_t, unw_word_t*,
                                 void*) -> int { return -UNW_ENOINFO; };
    accessors.access_mem = access_memory;
    accessors.access_reg = access_register;
    libunwind.address_space = libunwind.create_address_space(&accessors, 0);
    if (libunwind.address_space == nullptr) return false;
    initialise_without_pipe();
    return true;
}

CachedRule rule_cache::add(Address return_address) {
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
