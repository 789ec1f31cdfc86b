// What kind of program a file is.
#pragma once

#include <cstdint>
#include <string>

namespace stepleak::analyzer {

struct ProgramFile {
    bool is_elf = false;
    std::uint16_t machine = 0;  // As ELF names it. 0 unless the program has 64 bits.
    std::string loader;         // Empty in a static program.
};

ProgramFile read_program_file(const std::string& path);

}  // namespace stepleak::analyzer
