#include "stacks/modules.hpp"

#include <elf.h>
#include <link.h>
#include <sys/auxv.h>

#include <array>
#include <cstring>
#include <optional>
#include <utility>

#include "base/containers.hpp"
#include "base/fixed_text.hpp"
#include "base/system.hpp"

namespace stepleak::shim {
namespace {

constexpr int most_loaded_objects = 20'000;

constinit Vector<Module> modules;
constinit bool some_module_retired = false;

// An entry of the loader's list, with the place of its program headers.
struct LoadedObject {
    link_map entry;
    Address headers;
    std::size_t header_count;

    template <typename Visit>
    void for_each_segment(Visit visit) const {
        for (std::size_t i = 0; i < header_count; ++i) {
            Elf64_Phdr segment{};
            if (!copy_checked(&segment, headers + i * sizeof segment, sizeof segment)) return;
            visit(segment, entry.l_addr + segment.p_vaddr);
        }
    }

    [[nodiscard]] AddressRange range() const {
        AddressRange range;
        for_each_segment([&range](const Elf64_Phdr& segment, Address start) {
            if (segment.p_type != PT_LOAD) return;
            if (range.end == 0) range.start = page_of(start);
            range.end = start + segment.p_memsz;
        });
        return range;
    }
};

// Most libraries are linked to start at 0, but PyTorch's for aarch64 start at 4 MiB. The list does not say.
std::optional<LoadedObject> find_headers(const link_map& entry) {
    constexpr Address highest_start = 64 << 20;
    constexpr Address start_alignment = 64 << 10;
    const Address dynamic = address_of(entry.l_ld);
    for (Address start = 0; start <= highest_start && start < dynamic - entry.l_addr;
         start += start_alignment) {
        Elf64_Ehdr header{};
        if (!copy_checked(&header, entry.l_addr + start, sizeof header) ||
            std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
            continue;
        const LoadedObject object{entry, entry.l_addr + start + header.e_phoff, header.e_phnum};
        bool is_own = false;
        object.for_each_segment([&](const Elf64_Phdr& segment, Address place) {
            is_own |= segment.p_type == PT_DYNAMIC && place == dynamic;
        });
        if (is_own) return object;
    }
    return std::nullopt;
}

// Another thread may be changing the list, so every read is checked.
std::optional<LoadedObject> find_loaded_object(Address address) {
    link_map entry{};
    if (!copy_checked(&entry, address_of(_r_debug.r_map), sizeof entry)) return std::nullopt;
    const LoadedObject program{entry, getauxval(AT_PHDR), getauxval(AT_PHNUM)};
    if (program.range().contains(address)) return program;

    // A library's dynamic section lies within it, so only the nearest on either side can be the one.
    link_map above{};
    link_map below{};
    for (int count = 0; count < most_loaded_objects && entry.l_next != nullptr; ++count) {
        if (!copy_checked(&entry, address_of(entry.l_next), sizeof entry)) break;
        if (address_of(entry.l_ld) <= address) {
            if (entry.l_ld > below.l_ld) below = entry;
        } else if (above.l_ld == nullptr || entry.l_ld < above.l_ld) {
            above = entry;
        }
    }
    for (const link_map& candidate : {above, below}) {
        const std::optional library = find_headers(candidate);
        if (library && library->range().contains(address)) return library;
    }
    return std::nullopt;
}

// The start of a file holds its program headers and, as a rule, its build id.
std::uint64_t fingerprint_at(Address start) {
    std::array<std::uint64_t, 128> words{};
    if (!copy_checked(words.data(), start, sizeof words)) return 0;
    std::uint64_t hash = 0;
    for (const std::uint64_t word : words) hash = mix(hash, word);
    return hash;
}

bool retire_if_unloaded(Module& module) {
    if (module.range.end == 0 || fingerprint_at(module.range.start) == module.fingerprint) return false;
    module.range = {};
    some_module_retired = true;
    return true;
}

std::string_view build_id_in(const Elf64_Phdr& segment, Address start) {
    const std::size_t mask = std::max<std::size_t>(segment.p_align, 4) - 1;
    const Address end = start + segment.p_filesz;
    if (!is_readable(start) || !is_readable(end - 1)) return {};
    for (Address note = start; note + sizeof(Elf64_Nhdr) <= end;) {
        const auto header = load<Elf64_Nhdr>(note);
        const Address description = (note + sizeof header + header.n_namesz + mask) & ~mask;
        if (description + header.n_descsz > end) break;
        if (header.n_type == NT_GNU_BUILD_ID && header.n_namesz == sizeof ELF_NOTE_GNU) {
            return {reinterpret_cast<const char*>(description), header.n_descsz};
        }
        note = (description + header.n_descsz + mask) & ~mask;
    }
    return {};
}

StringId intern_path(const Locked& locked, const char* name) {
    static constinit std::array<char, 4096> buffer{};
    static constinit PathText path;
    path.clear();
    if (name == nullptr || *name == '\0') {
        // The first is gone once the first thread has ended. Under an emulator, the second names that.
        for (const char* link : {"/proc/self/exe", "/proc/thread-self/exe"}) {
            const std::string_view program = read_link(link, buffer);
            if (!program.empty()) return intern_string(locked, program);
        }
        name = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
    }
    if (const auto base = *name != '/' ? working_directory(buffer) : ""; !base.empty()) path << base << '/';
    return intern_string(locked, (path << name).view());
}

Module add_module(const Locked& locked, const LoadedObject& object) {
    Module module{};
    module.id = static_cast<ModuleId>(modules.size() + 1);
    module.range = object.range();
    module.bias = object.entry.l_addr;
    module.fingerprint = fingerprint_at(module.range.start);
    module.path = intern_path(locked, object.entry.l_name);
    object.for_each_segment([&](const Elf64_Phdr& segment, Address start) {
        if (segment.p_type == PT_GNU_EH_FRAME) module.unwind_index = start;
        const std::string_view build_id = segment.p_type == PT_NOTE ? build_id_in(segment, start) : "";
        if (!build_id.empty()) module.build_id = intern_string(locked, build_id);
    });

    // A plugin that comes back keeps its id, and so its sites.
    for (Module& known : modules) {
        if (known.range.end == 0 && known.path == module.path && known.fingerprint == module.fingerprint) {
            module.id = known.id;
            return known = module;
        }
    }
    if (modules.push_back(module)) return module;
    stop_for_lack_of_memory();
    return {};
}

}  // namespace

Module find_module(const Locked& locked, Address address) {
    for (Module& module : modules) {
        // The C library unloads some modules without calling dlclose, so each use checks.
        if (module.range.contains(address) && !retire_if_unloaded(module)) return module;
    }
    const std::optional<LoadedObject> object = find_loaded_object(address);
    return object ? add_module(locked, *object) : Module{};
}

Module module_of(const Locked& /*locked*/, ModuleId id) { return modules[static_cast<std::size_t>(id) - 1]; }

AddressRange range_of_module_at(Address address) {
    const std::optional<LoadedObject> object = find_loaded_object(address);
    return object ? object->range() : AddressRange{};
}

bool retire_unloaded_modules(const Locked& /*locked*/) {
    for (Module& module : modules) retire_if_unloaded(module);
    return std::exchange(some_module_retired, false);
}

void reset_modules() { modules.release(); }

}  // namespace stepleak::shim
