#include "symbols/program_file.hpp"

#include <fcntl.h>
#include <gelf.h>

#include <array>
#include <memory>

#include "base/descriptor.hpp"

namespace stepleak::analyzer {

ProgramFile read_program_file(const std::string& path) {
    const Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    ::elf_version(EV_CURRENT);
    const std::unique_ptr<Elf, int (*)(Elf*)> elf(::elf_begin(file.number(), ELF_C_READ, nullptr), ::elf_end);
    GElf_Ehdr header{};
    if (::gelf_getehdr(elf.get(), &header) == nullptr) return {};
    ProgramFile program{true, header.e_ident[EI_CLASS] == ELFCLASS64 ? header.e_machine : std::uint16_t{0},
                        ""};
    GElf_Phdr segment{};
    for (int index = 0; ::gelf_getphdr(elf.get(), index, &segment) != nullptr; ++index) {
        std::array<char, 256> name{};
        if (segment.p_type == PT_INTERP &&
            ::pread(file.number(), name.data(), name.size() - 1, static_cast<off_t>(segment.p_offset)) > 0)
            program.loader = name.data();
    }
    return program;
}

}  // namespace stepleak::analyzer
