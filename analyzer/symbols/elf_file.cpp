#include "symbols/elf_file.hpp"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <gelf.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <iterator>
#include <span>

#include "symbols/names.hpp"

namespace stepleak::analyzer {
namespace {

using DieList = std::unique_ptr<Dwarf_Die, decltype(&std::free)>;

std::string text_or_empty(const char* text) { return text == nullptr ? "" : text; }

// Clang writes no address index, so the units are searched where there is none.
bool find_unit(Dwarf* dwarf, std::uint64_t address, Dwarf_Die& unit) {
    if (dwarf_addrdie(dwarf, address, &unit) != nullptr) return true;
    for (Dwarf_CU* next = nullptr;
         dwarf_get_units(dwarf, next, &next, nullptr, nullptr, &unit, nullptr) == 0;) {
        if (dwarf_haspc(&unit, address) > 0) return true;
    }
    return false;
}

std::string name_of_inlined(Dwarf_Die& call) {
    Dwarf_Attribute attribute;
    const char* linkage_name = dwarf_formstring(dwarf_attr_integrate(&call, DW_AT_linkage_name, &attribute));
    return linkage_name != nullptr ? short_function_name(linkage_name) : text_or_empty(dwarf_diename(&call));
}

Dwarf_Word number_of(Dwarf_Die& die, unsigned name) {
    Dwarf_Attribute attribute;
    Dwarf_Word value = 0;
    return dwarf_formudata(dwarf_attr(&die, name, &attribute), &value) == 0 ? value : 0;
}

SourceFrame caller_of_inlined(Dwarf_Die& unit, Dwarf_Die& call) {
    SourceFrame caller;
    caller.line = static_cast<std::uint32_t>(number_of(call, DW_AT_call_line));
    if (Dwarf_Files* files = nullptr; dwarf_getsrcfiles(&unit, &files, nullptr) == 0) {
        caller.file = text_or_empty(dwarf_filesrc(files, number_of(call, DW_AT_call_file), nullptr, nullptr));
    }
    return caller;
}

void add_inlined_calls(Dwarf_Die& unit, std::uint64_t address, std::vector<SourceFrame>& frames) {
    Dwarf_Die* found = nullptr;
    if (dwarf_getscopes(&unit, address, &found) <= 0) return;
    // Those scopes go on into an inlined function's definition. These are the calls around it.
    const DieList lexical(found, &std::free);
    const int count = dwarf_getscopes_die(lexical.get(), &found);
    if (count <= 0) return;
    const DieList enclosing(found, &std::free);
    for (Dwarf_Die& scope : std::span(found, static_cast<std::size_t>(count))) {
        if (dwarf_tag(&scope) == DW_TAG_subprogram) break;
        if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine) continue;
        frames.back().function = name_of_inlined(scope);
        frames.push_back(caller_of_inlined(unit, scope));
    }
}

}  // namespace

std::unique_ptr<ElfFile> ElfFile::open(const std::string& path) {
    // The path comes from the dump, and merely opening a device or a pipe has effects.
    struct stat status{};
    if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0) return nullptr;
    const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (descriptor < 0) return nullptr;
    elf_version(EV_CURRENT);
    auto file = std::make_unique<ElfFile>();
    file->elf_.reset(elf_begin(descriptor, ELF_C_READ_MMAP, nullptr));
    const bool is_elf =
        elf_kind(file->elf_.get()) == ELF_K_ELF && elf_cntl(file->elf_.get(), ELF_C_FDREAD) == 0;
    ::close(descriptor);
    if (!is_elf) return nullptr;
    file->size_ = static_cast<std::uint64_t>(status.st_size);
    file->modified_s_ = static_cast<std::uint64_t>(status.st_mtime);
    return file;
}

std::string ElfFile::build_id() const {
    const void* bytes = nullptr;
    const ssize_t size = dwelf_elf_gnu_build_id(elf_.get(), &bytes);
    return size > 0 ? std::string(static_cast<const char*>(bytes), static_cast<std::size_t>(size)) : "";
}

void ElfFile::read_symbols() {
    has_read_symbols_ = true;
    for (Elf_Scn* section = nullptr; (section = elf_nextscn(elf_.get(), section)) != nullptr;) {
        GElf_Shdr header;
        if (gelf_getshdr(section, &header) == nullptr) continue;
        if (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM) continue;
        Elf_Data* data = elf_getdata(section, nullptr);
        GElf_Sym symbol;
        for (int index = 0; gelf_getsym(data, index, &symbol) != nullptr; ++index) {
            if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF ||
                symbol.st_size == 0)
                continue;
            const char* name = elf_strptr(elf_.get(), header.sh_link, symbol.st_name);
            if (name != nullptr) symbols_.push_back({symbol.st_value, symbol.st_size, name});
        }
    }
    std::stable_sort(symbols_.begin(), symbols_.end(),
                     [](const Symbol& a, const Symbol& b) { return a.address < b.address; });
}

std::string ElfFile::function_at(std::uint64_t address) {
    if (!has_read_symbols_) read_symbols();
    auto later =
        std::upper_bound(symbols_.begin(), symbols_.end(), address,
                         [](std::uint64_t wanted, const Symbol& symbol) { return wanted < symbol.address; });
    if (later == symbols_.begin()) return "";
    const Symbol* best = &*--later;
    // Of a function's aliases, the public one has the fewest leading underscores.
    for (; later != symbols_.begin() && std::prev(later)->address == best->address; --later) {
        if (std::strspn(std::prev(later)->name, "_") < std::strspn(best->name, "_"))
            best = &*std::prev(later);
    }
    return address - best->address < best->size ? short_function_name(best->name) : "";
}

std::vector<SourceFrame> ElfFile::source_at(std::uint64_t address) {
    if (!has_read_dwarf_) dwarf_.reset(dwarf_begin_elf(elf_.get(), DWARF_C_READ, nullptr));
    has_read_dwarf_ = true;
    Dwarf_Die unit;
    if (!dwarf_ || !find_unit(dwarf_.get(), address, unit)) return {};
    Dwarf_Line* row = dwarf_getsrc_die(&unit, address);
    int line = 0;
    if (row == nullptr || dwarf_lineno(row, &line) != 0) return {};
    std::vector<SourceFrame> frames = {
        {"", text_or_empty(dwarf_linesrc(row, nullptr, nullptr)), static_cast<std::uint32_t>(line)}};
    add_inlined_calls(unit, address, frames);
    return frames;
}

}  // namespace stepleak::analyzer
