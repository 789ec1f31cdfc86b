#pragma once

#include <elfutils/libdw.h>
#include <libelf.h>

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace stepleak::analyzer {

struct SourceFrame {
    std::string function;  // Empty if it is not known.
    std::string file;
    std::uint32_t line = 0;
};

// One library or debug file. It uses libdw's plain interface, which never asks a debuginfod server.
class ElfFile {
public:
    // Null if the path is not a readable ELF file.
    static std::unique_ptr<ElfFile> open(const std::string& path);

    [[nodiscard]] std::string build_id() const;
    [[nodiscard]] std::uint64_t size() const { return size_; }
    [[nodiscard]] std::uint64_t modified_s() const { return modified_s_; }

    // The function that covers the address, never merely the nearest one. Empty if there is none.
    std::string function_at(std::uint64_t address);

    // Inlined calls first. The last frame's function is left to function_at(). Empty without debug
    // information.
    std::vector<SourceFrame> source_at(std::uint64_t address);

private:
    struct Symbol {
        std::uint64_t address = 0;
        std::uint64_t size = 0;
        const char* name = nullptr;  // In the mapped file.
    };

    void read_symbols();

    std::unique_ptr<Elf, int (*)(Elf*)> elf_{nullptr, elf_end};
    std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf_{nullptr, dwarf_end};
    std::vector<Symbol> symbols_;
    bool has_read_symbols_ = false;
    bool has_read_dwarf_ = false;
    std::uint64_t size_ = 0;
    std::uint64_t modified_s_ = 0;
};

}  // namespace stepleak::analyzer
