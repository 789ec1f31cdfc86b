#include "base/elf_image.hpp"

#include "base/fixed_text.hpp"

extern "C" [[gnu::visibility("hidden")]] const Elf64_Ehdr __ehdr_start;

namespace stepleak::shim {

ElfImage::ElfImage(const dl_phdr_info& info)
    : file(last_piece(info.dlpi_name, "/")),
      bias(info.dlpi_addr),
      segments_(info.dlpi_phdr, info.dlpi_phnum) {
    for (const Elf64_Phdr& segment : segments_) {
        const Address start = bias + segment.p_vaddr;
        const Address end = start + segment.p_memsz;
        if (segment.p_type == PT_LOAD) range = {range.end == 0 ? start : range.start, end};
        if (segment.p_type == PT_GNU_RELRO) sealed = {page_of(start), page_of(end)};
        if (segment.p_type == PT_DYNAMIC) read_dynamic_section(reinterpret_cast<const Elf64_Dyn*>(start));
    }
}

void ElfImage::read_dynamic_section(const Elf64_Dyn* entry) {
    const Elf64_Rela* relocations = nullptr;
    const Elf64_Rela* calls = nullptr;
    std::size_t count = 0;
    std::size_t call_count = 0;
    std::size_t without_symbol = 0;  // These come first.
    for (; entry->d_tag != DT_NULL; ++entry) {
        const Address value = entry->d_un.d_ptr;
        // The loader adds the bias in place, unless the section is read-only.
        const auto point = [&]<typename T>(T*& pointer) {
            pointer = reinterpret_cast<T*>(value < bias ? value + bias : value);
        };
        if (entry->d_tag == DT_SYMTAB) point(symbols_);
        if (entry->d_tag == DT_STRTAB) point(names_);
        if (entry->d_tag == DT_VERSYM) point(versions_);
        if (entry->d_tag == DT_GNU_HASH) point(gnu_hash_);
        if (entry->d_tag == DT_HASH) point(classic_hash_);
        if (entry->d_tag == DT_RELA) point(relocations);
        if (entry->d_tag == DT_JMPREL) point(calls);
        if (entry->d_tag == DT_RELASZ) count = value / sizeof(Elf64_Rela);
        if (entry->d_tag == DT_PLTRELSZ) call_count = value / sizeof(Elf64_Rela);
        if (entry->d_tag == DT_RELACOUNT) without_symbol = value;
    }
    if (count > without_symbol) relocations_ = {relocations + without_symbol, count - without_symbol};
    call_relocations_ = {calls, call_count};
}

bool ElfImage::defines(std::size_t index, std::string_view name) const {
    constexpr Elf64_Half hidden_version = 0x8000;
    const Elf64_Sym& symbol = symbols_[index];
    return symbol.st_shndx != SHN_UNDEF && ELF64_ST_TYPE(symbol.st_info) == STT_FUNC &&
           (versions_ == nullptr || (versions_[index] & hidden_version) == 0) && name_of(symbol) == name;
}

Address ElfImage::find(std::string_view name) const {
    if (gnu_hash_ == nullptr) {
        for (std::size_t index = 0; index < symbols().size(); ++index) {
            if (defines(index, name)) return bias + symbols_[index].st_value;
        }
        return 0;
    }
    // Its header has the number of buckets, the first symbol that is hashed, and the words of a Bloom filter.
    std::uint32_t hash = 5381;
    for (const char letter : name) hash = hash * 33 + static_cast<unsigned char>(letter);
    const std::uint32_t* buckets = gnu_hash_ + 4 + 2 * std::size_t{gnu_hash_[2]};
    const std::uint32_t* chains = buckets + gnu_hash_[0];
    for (std::uint32_t index = gnu_hash_[0] != 0 ? buckets[hash % gnu_hash_[0]] : 0; index != 0; ++index) {
        const std::uint32_t link = chains[index - gnu_hash_[1]];
        if ((link | 1) == (hash | 1) && defines(index, name)) return bias + symbols_[index].st_value;
        if ((link & 1) != 0) break;
    }
    return 0;
}

std::span<Elf64_Sym> ElfImage::symbols() const {
    return {symbols_, classic_hash_ != nullptr ? classic_hash_[1] : 0};
}

ElfImage own_image() {
    dl_phdr_info info{};
    info.dlpi_addr = address_of(&__ehdr_start);
    info.dlpi_name = "";
    info.dlpi_phdr = reinterpret_cast<const Elf64_Phdr*>(info.dlpi_addr + __ehdr_start.e_phoff);
    info.dlpi_phnum = __ehdr_start.e_phnum;
    return ElfImage(info);
}

}  // namespace stepleak::shim
