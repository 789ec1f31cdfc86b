#include "attach/libraries.hpp"

#include <elfutils/libdwfl.h>
#include <fcntl.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <functional>

#include "attach/target.hpp"
#include "base/text.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::size_t deepest_stack = 4096;

bool starts_with_any(std::string_view name, std::initializer_list<std::string_view> prefixes) {
    return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
}

std::string_view path_of(Dwfl_Module* module) {
    return ::dwfl_module_info(module, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
}

// Before glibc 2.34, its files have their version in their names.
bool is_c_library(std::string_view file) {
    return starts_with_any(file, {"libc.so", "libc-2.", "libpthread.so", "libpthread-2.", "libdl.so",
                                  "libdl-2.", "librt.so", "librt-2.", "[vdso"});
}

bool is_loader(std::string_view file) { return starts_with_any(file, {"ld-linux", "ld-2."}); }

// A container's files lie under its own root. One that has been deleted is read from the process's memory.
int find_elf(Dwfl_Module* module, void** context, const char* name, Dwarf_Addr start, char** file_name,
             Elf** elf) {
    const auto* libraries = static_cast<const Libraries*>(*context);
    if (const Descriptor file = libraries->open_mapped_file(name, start)) return ::dup(file.number());
    const bool is_path = name[0] == '/' && !std::string_view(name).ends_with(" (deleted)");
    return ::dwfl_linux_proc_find_elf(
        module, context, is_path ? (name + std::string(" (deleted)")).c_str() : name, start, file_name, elf);
}

// The default would ask a server.
int find_no_debug_file(Dwfl_Module* /*module*/, void** /*context*/, const char* /*name*/,
                       Dwarf_Addr /*start*/, const char* /*file*/, const char* /*link*/,
                       GElf_Word /*checksum*/, char** /*found*/) {
    return -1;
}

constexpr Dwfl_Callbacks callbacks{find_elf, find_no_debug_file, nullptr, nullptr};

std::vector<Dwfl_Module*> list_modules(Dwfl* session) {
    std::vector<Dwfl_Module*> modules;
    const auto add = [](Dwfl_Module* module, void** /*own*/, const char* /*name*/, Dwarf_Addr /*start*/,
                        void* list) {
        static_cast<std::vector<Dwfl_Module*>*>(list)->push_back(module);
        return int{DWARF_CB_OK};
    };
    ::dwfl_getmodules(session, add, &modules, 0);
    return modules;
}

void for_each_definition(Dwfl_Module* module,
                         const std::function<void(std::string_view, Address, std::size_t)>& visit) {
    const int count = ::dwfl_module_getsymtab(module);
    for (int index = 0; index < count; ++index) {
        GElf_Sym symbol{};
        GElf_Addr address = 0;
        const char* name =
            ::dwfl_module_getsym_info(module, index, &symbol, &address, nullptr, nullptr, nullptr);
        if (name != nullptr && symbol.st_shndx != SHN_UNDEF)
            visit({name, std::strcspn(name, "@")}, address, symbol.st_size);
    }
}

// 0 if there is too little.
Address room_after_code(Dwfl_Module* module) {
    const auto page = static_cast<Address>(::getpagesize());
    GElf_Addr bias = 0;
    Elf* elf = ::dwfl_module_getelf(module, &bias);
    GElf_Phdr segment{};
    for (int index = 0; ::gelf_getphdr(elf, index, &segment) != nullptr; ++index) {
        const Address end = (bias + segment.p_vaddr + segment.p_memsz + 15) & ~Address{15};
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0 &&
            (page - end % page) % page >= stub_code().size() + sizeof(long))
            return end;
    }
    return 0;
}

}  // namespace

Libraries::Libraries(int pid)
    : pid_(pid),
      memory_(::open(proc_path(pid, "mem").c_str(), O_RDWR | O_CLOEXEC)),
      modules_(::dwfl_begin(&callbacks), ::dwfl_end),
      preloaded_(starting_variable(pid, "LD_PRELOAD")) {
    ::dwfl_linux_proc_report(modules_.get(), pid);
    ::dwfl_report_end(modules_.get(), nullptr, nullptr);
    std::vector<Dwfl_Module*> modules = list_modules(modules_.get());
    for (Dwfl_Module* module : modules) {
        void** context = nullptr;
        ::dwfl_module_info(module, &context, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
        *context = this;
    }
    if (::dwfl_linux_proc_attach(modules_.get(), pid, true) != 0) return;

    // These are never unloaded, and have the first claim to the stub.
    const std::string program = program_of(pid);
    std::ranges::stable_partition(modules, [&](Dwfl_Module* module) {
        const std::string_view file = base_name(path_of(module));
        const bool is_program = path_of(module) == program;
        const bool is_glibc = (is_c_library(file) && !file.starts_with('[')) || is_loader(file);
        if (is_glibc) find_functions(module);
        if (is_program) {
            for_each_definition(module,
                                [&](std::string_view name, Address /*address*/, std::size_t /*size*/) {
                                    if (name == "malloc") program_with_malloc_ = module;
                                });
        }
        return is_glibc || is_program;
    });
    for (Dwfl_Module* module : modules) {
        if (place_for_stub_ == 0 && path_of(module).starts_with('/'))
            place_for_stub_ = room_after_code(module);
    }
}

// Before glibc 2.34, a program that lacks libdl has only the C library's own ways into the loader. Of several
// copies of that library, the first to be loaded has the highest address, and so comes last.
void Libraries::find_functions(Dwfl_Module* module) {
    for_each_definition(module, [&](std::string_view name, Address address, std::size_t size) {
        if (name == "dlopen" || (name == "__libc_dlopen_mode" && functions.open == 0))
            functions.open = address;
        if (name == "dlsym" || (name == "__libc_dlsym" && functions.find == 0)) functions.find = address;
        if (name == "dlerror") functions.describe_error = address;
        if (name == "__errno_location") functions.locate_errno = address;
        if (name == "_rtld_global") std::tie(loader_state_, loader_state_size_) = std::pair(address, size);
    });
}

bool Libraries::read(Address from, void* to, std::size_t size) const {
    return ::pread(memory_.number(), to, size, static_cast<off_t>(from)) == static_cast<ssize_t>(size);
}

bool Libraries::write(Address to, const void* from, std::size_t size) const {
    return ::pwrite(memory_.number(), from, size, static_cast<off_t>(to)) == static_cast<ssize_t>(size);
}

// The start of a file has its program headers and, as a rule, its build id. The job may have mapped a device.
Descriptor Libraries::open_mapped_file(const std::string& path, Address start) const {
    std::array<char, 1024> mapped{};
    std::array<char, 1024> stored{};
    if (!path.starts_with('/') || path.starts_with("/dev/") || !read(start, mapped.data(), mapped.size()))
        return Descriptor();
    for (const std::string& root : {proc_path(pid_, "root"), std::string()}) {
        Descriptor file(
            ::open((root + path).c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW | O_NOCTTY));
        if (::pread(file.number(), stored.data(), stored.size(), 0) > 0 && stored == mapped) return file;
    }
    return Descriptor();
}

Libraries::Code Libraries::code_at(Address instruction) const {
    Dwfl_Module* module = ::dwfl_addrmodule(modules_.get(), instruction);
    if (module == nullptr) return Code::forbidden;
    const std::string_view file = base_name(path_of(module));
    if (is_c_library(file)) return Code::c_library;
    if (is_loader(file) || starts_with_any(file, {"libcuda.", "libcupti", "libnvidia-"}))
        return Code::forbidden;
    const bool may_allocate = module == program_with_malloc_ ||
                              file.find("malloc") != std::string_view::npos ||
                              preloaded_.find(file.substr(0, file.find(".so"))) != std::string::npos;
    return may_allocate ? Code::allocator : Code::job;
}

// Its locks are recursive mutexes, whose place varies.
bool Libraries::is_loader_locked() const {
    constexpr std::size_t words_in_mutex = 5;
    std::vector<std::int32_t> words(loader_state_size_ / sizeof(std::int32_t));
    if (!read(loader_state_, words.data(), words.size() * sizeof(std::int32_t))) return false;
    for (std::size_t at = 0; at + words_in_mutex <= words.size(); at += 2) {
        const auto [state, depth, owner, users, kind] =
            std::tuple(words[at], words[at + 1], words[at + 2], words[at + 3], words[at + 4]);
        if ((state == 1 || state == 2) && depth > 0 && owner > 0 && users == 1 &&
            kind == PTHREAD_MUTEX_RECURSIVE_NP)
            return true;
    }
    return false;
}

bool Libraries::is_at_safe_point(int thread, bool is_waiting) {
    struct Stack {
        std::vector<Address> instructions;
        bool has_signal_frame = false;
    } stack;
    const auto add = [](Dwfl_Frame* frame, void* context) {
        auto& [instructions, has_signal_frame] = *static_cast<Stack*>(context);
        Dwarf_Addr instruction = 0;
        bool is_exact = false;
        if (!::dwfl_frame_pc(frame, &instruction, &is_exact) || instructions.size() == deepest_stack)
            return int{DWARF_CB_ABORT};
        has_signal_frame |= is_exact && !instructions.empty();
        instructions.push_back(is_exact ? instruction : instruction - 1);
        return int{DWARF_CB_OK};
    };
    ::dwfl_getthread_frames(modules_.get(), thread, add, &stack);
    std::vector<Code> codes;
    codes.reserve(stack.instructions.size());
    for (const Address instruction : stack.instructions) codes.push_back(code_at(instruction));

    // A whole stack begins in the C library, or in the program's entry just outside it.
    if (!codes.empty() && codes.back() != Code::c_library) codes.pop_back();
    if (stack.has_signal_frame || codes.empty() || codes.back() != Code::c_library) return false;
    while (!codes.empty() && codes.back() == Code::c_library) codes.pop_back();
    const auto outside =
        std::ranges::find_if(codes, [&](Code code) { return !is_waiting || code != Code::c_library; });
    const auto is_harmless = [&](Code code) {
        return code == Code::job || (is_waiting && code == Code::allocator);
    };
    return (is_waiting || !codes.empty()) && std::all_of(outside, codes.end(), is_harmless) &&
           !is_loader_locked();
}

}  // namespace stepleak::analyzer
