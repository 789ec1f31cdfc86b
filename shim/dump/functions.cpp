#include "dump/functions.hpp"

#include <elf.h>
#include <fcntl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <array>
#include <tuple>
#include <utility>

#include "base/fixed_text.hpp"
#include "stacks/modules.hpp"

namespace stepleak::shim {
namespace {

// No trend has fewer. The first is the site's birth.
constexpr std::uint32_t highs_to_grow = 3;

struct Height {
    std::uint64_t bytes : 56;
    std::uint64_t highs : 8;
};

struct Wanted {
    std::uint32_t module;
    Address call;  // As in the file.
    FrameId frame;
    std::uint32_t name;  // Its place among the file's strings, or 0.
};

constinit Vector<Height> heights;  // By site.
constinit Vector<bool> is_asked;   // By frame.
constinit Vector<Wanted> wanted;

// The file of a library that is loaded, unless another has taken its place.
class LibraryFile {
public:
    LibraryFile(const Locked& locked, const Module& module) {
        static constinit PathText path;
        path.clear() << string_of(locked, module.path);
        descriptor_ =
            system_call(SYS_openat, AT_FDCWD, path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
        std::array<std::uint8_t, 1024> stored{};
        std::array<std::uint8_t, 1024> loaded{};
        const bool is_unloaded = module.range.end == 0;
        const bool is_same =
            read(0, std::span(stored)) &&
            (is_unloaded ||
             (copy_checked(loaded.data(), module.range.start, loaded.size()) && loaded == stored));
        if (is_same) header_ = load<Elf64_Ehdr>(address_of(stored.data()));
    }
    ~LibraryFile() {
        if (descriptor_ >= 0) system_call(SYS_close, descriptor_);
    }
    LibraryFile(const LibraryFile&) = delete;
    LibraryFile& operator=(const LibraryFile&) = delete;

    template <typename Item, std::size_t Extent>
    [[nodiscard]] bool read(std::uint64_t offset, std::span<Item, Extent> items) const {
        return std::cmp_equal(read_some(offset, items), items.size_bytes());
    }

    template <typename Item, std::size_t Extent>
    [[nodiscard]] long read_some(std::uint64_t offset, std::span<Item, Extent> items) const {
        return system_call(SYS_pread64, descriptor_, items.data(), items.size_bytes(), offset);
    }

    // Empty if there is none.
    [[nodiscard]] Elf64_Shdr section(std::size_t index) const {
        Elf64_Shdr found{};
        return index < header_.e_shnum && read(header_.e_shoff + index * sizeof found, std::span(&found, 1))
                   ? found
                   : Elf64_Shdr{};
    }

    // A stripped library has only its exported symbols.
    [[nodiscard]] Elf64_Shdr symbols() const {
        Elf64_Shdr table{};
        for (std::size_t index = 0; index < header_.e_shnum && table.sh_type != SHT_SYMTAB; ++index) {
            if (const Elf64_Shdr one = section(index); one.sh_type == SHT_SYMTAB || one.sh_type == SHT_DYNSYM)
                table = one;
        }
        return table;
    }

private:
    long descriptor_ = -1;
    Elf64_Ehdr header_{};
};

void find_names(const LibraryFile& file, const Elf64_Shdr& table, std::span<Wanted> frames) {
    Scoped<Vector<Elf64_Sym>> buffer;
    if (!buffer.resize(4096)) return;
    const std::size_t count = table.sh_size / sizeof(Elf64_Sym);
    for (std::size_t first = 0; first < count; first += buffer.size()) {
        const std::span symbols(buffer.data(), std::min(buffer.size(), count - first));
        if (!file.read(table.sh_offset + first * sizeof(Elf64_Sym), symbols)) return;
        for (const Elf64_Sym& symbol : symbols) {
            if (ELF64_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF) continue;
            // Global symbols come last, and so replace their local aliases.
            for (auto frame = std::ranges::lower_bound(frames, symbol.st_value, {}, &Wanted::call);
                 frame != frames.end() && frame->call - symbol.st_value < symbol.st_size; ++frame)
                frame->name = symbol.st_name;
        }
    }
}

void want_frames_of(const Locked& locked, StackId stack) {
    for (; stack != StackId::none; stack = node_of(locked, stack).outer) {
        const FrameId id = node_of(locked, stack).frame;
        const auto index = static_cast<std::size_t>(id);
        if (index >= is_asked.size() && !is_asked.resize(index + 1)) return stop_for_lack_of_memory();
        if (std::exchange(is_asked[index], true)) continue;
        const Frame frame = frame_of(locked, id);
        if (frame.kind == FrameKind::native && frame.a != 0 &&
            !wanted.push_back({frame.a, frame.b - 1, id, 0}))
            return stop_for_lack_of_memory();
    }
}

}  // namespace

void note_height(const Locked& locked, SiteId site) {
    const Site& entry = sites(locked)[site];
    const auto index = static_cast<std::size_t>(site);
    if (entry.live.bytes <= entry.written.bytes || entry.stack == StackId::none) return;
    if (index >= heights.size() && !heights.resize(index + 1)) return stop_for_lack_of_memory();
    Height& height = heights[index];
    if (height.highs == highs_to_grow || std::cmp_less_equal(entry.live.bytes, std::uint64_t{height.bytes}))
        return;
    height.bytes = entry.live.bytes;
    if (++height.highs == highs_to_grow) want_frames_of(locked, entry.stack);
}

bool has_unnamed_functions() { return !wanted.empty(); }

void name_functions(const Locked& locked, Payload& record, void (*define)(const Locked&, StringId)) {
    std::ranges::sort(wanted, {}, [](const Wanted& one) { return std::tuple(one.module, one.call); });
    for (std::span<Wanted> left = wanted; !left.empty();) {
        const std::span frames(left.begin(),
                               std::ranges::upper_bound(left, left[0].module, {}, &Wanted::module));
        left = left.subspan(frames.size());
        const LibraryFile file(locked, module_of(locked, static_cast<ModuleId>(frames[0].module)));
        const Elf64_Shdr table = file.symbols();
        find_names(file, table, frames);
        const std::uint64_t strings = file.section(table.sh_link).sh_offset;
        for (const Wanted& frame : frames) {
            static constinit std::array<char, format::max_string_size> text{};
            const long size = frame.name != 0 ? file.read_some(strings + frame.name, std::span(text)) : 0;
            if (size <= 0) continue;
            std::string_view rest(text.data(), size);
            const StringId name = intern_string(locked, take_until(rest, {"\0", 1}));
            define(locked, name);
            record.number(frame.frame).number(name);
        }
    }
    wanted.clear();
}

void reset_functions() {
    heights.release();
    is_asked.release();
    wanted.release();
}

}  // namespace stepleak::shim
