// The program or a library as the loader has mapped it: its symbols, and the slots that hold its imports.
#pragma once

#include <link.h>

#include <span>
#include <string_view>

#include "base/system.hpp"

namespace stepleak::shim {

class ElfImage {
public:
    explicit ElfImage(const dl_phdr_info& info);

    // The function that it defines under this name, in its default version, or 0.
    [[nodiscard]] Address find(std::string_view name) const;

    // Empty unless it has the classic hash table, as the shim does.
    [[nodiscard]] std::span<Elf64_Sym> symbols() const;
    [[nodiscard]] std::string_view name_of(const Elf64_Sym& symbol) const { return names_ + symbol.st_name; }

    // Calls visit(slot, symbol, is_lazy) for each word that the loader sets to the address of a symbol.
    template <typename Visit>
    void for_each_import(Visit visit) const {
        for (const std::span<const Elf64_Rela> table : {relocations_, call_relocations_}) {
            for (const Elf64_Rela& entry : table) {
                const auto type = ELF64_R_TYPE(entry.r_info);
                if ((type == call_relocation || type == address_relocation || type == word_relocation) &&
                    entry.r_addend == 0)
                    visit(bias + entry.r_offset, symbols_[ELF64_R_SYM(entry.r_info)],
                          type == call_relocation);
            }
        }
    }

    // Calls visit(range) for each segment of variables.
    template <typename Visit>
    void for_each_data_segment(Visit visit) const {
        for (const Elf64_Phdr& segment : segments_) {
            if (segment.p_type == PT_LOAD && (segment.p_flags & PF_W) != 0)
                visit(AddressRange{bias + segment.p_vaddr, bias + segment.p_vaddr + segment.p_memsz});
        }
    }

    [[nodiscard]] bool is_shim() const { return is_shim_memory(range.start); }

    std::string_view file;  // Without its folder. Empty for the program.
    Address bias;
    AddressRange range;
    AddressRange sealed;  // The pages that the loader makes read-only once it has filled them in.

private:
    void read_dynamic_section(const Elf64_Dyn* entry);
    [[nodiscard]] bool defines(std::size_t index, std::string_view name) const;

    std::span<const Elf64_Phdr> segments_;
    Elf64_Sym* symbols_ = nullptr;
    const char* names_ = nullptr;
    const Elf64_Half* versions_ = nullptr;
    const std::uint32_t* gnu_hash_ = nullptr;
    const std::uint32_t* classic_hash_ = nullptr;
    std::span<const Elf64_Rela> relocations_;
    std::span<const Elf64_Rela> call_relocations_;
};

// Calls visit(image) for each in the order of loading. None is unloaded meanwhile, since this holds one of
// the loader's locks. So `visit` must not call the loader.
template <typename Visit>
void for_each_image(Visit visit) {
    dl_iterate_phdr(
        [](dl_phdr_info* info, std::size_t /*size*/, void* context) {
            (*static_cast<Visit*>(context))(ElfImage(*info));
            return 0;
        },
        &visit);
}

// The shim's own. It takes no lock.
ElfImage own_image();

}  // namespace stepleak::shim
