#include "symbols/symbolizer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <set>
#include <span>
#include <utility>

#include "records/fields.hpp"
#include "symbols/names.hpp"
#include "symbols/user_code.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::size_t max_inlined_frames = 64;
constexpr std::size_t max_entries = std::size_t{1} << 20;

void append_clipped(std::string& bytes, std::string_view text) {
    append_text(bytes, text.substr(0, format::max_string_size));
}

struct Library {
    std::vector<std::unique_ptr<ElfFile>> files;  // The library itself, copies and separate debug files.
    Addresses known;
    bool is_found = false;

    const std::vector<SourceFrame>& resolve(std::uint64_t return_address) {
        const auto [entry, is_new] = known.try_emplace(return_address);
        std::vector<SourceFrame>& frames = entry->second;
        if (!is_new) return frames;
        const std::uint64_t call = return_address - 1;
        for (const auto& file : files) {
            if (frames.empty()) frames = file->source_at(call);
        }
        if (frames.empty()) frames.emplace_back();
        for (const auto& file : files) {
            if (frames.back().function.empty()) frames.back().function = file->function_at(call);
        }
        return frames;
    }
};

std::string debug_file_name(const std::string& build_id) {
    std::string digits;
    for (const char byte : build_id) digits += fmt::format("{:02x}", static_cast<unsigned char>(byte));
    return fmt::format(".build-id/{}/{}.debug", digits.substr(0, 2), digits.substr(2));
}

// Without a build id, size and time must do. A copy that the user points at has lost its time.
bool is_same_build(const ElfFile& file, const Module& module, bool is_copy) {
    if (!module.build_id.empty()) return file.build_id() == module.build_id;
    return file.build_id().empty() && file.size() == module.file_size &&
           (is_copy || file.modified_s() == module.modified_s);
}

bool is_standard_library(const Frame& frame) {
    return frame.function.starts_with("std::") || frame.function.starts_with("__gnu_cxx::") ||
           frame.function.starts_with("operator new") || frame.path.starts_with("/usr/include/") ||
           frame.path.find("/include/c++/") != std::string::npos || frame.function == "_start";
}

std::string absolute_path(const ProcessInfo& info, std::string_view file) {
    const std::string_view directory = info.property("directory");
    if (file.empty() || file.starts_with('/') || file.starts_with('<') || directory.empty())
        return std::string(file);
    return fmt::format("{}/{}", directory, file);
}

std::string recorded_name(const Process& process, const RawFrame& raw, std::string_view module) {
    const std::string_view symbol = process.string(raw.function);
    return raw.function == 0 ? fmt::format("{}+{:#x}", module, raw.address) : short_function_name(symbol);
}

Frame python_frame(const Process& process, const RawFrame& raw) {
    const std::string_view file = process.string(raw.file);
    Frame frame;
    frame.kind = raw.kind;
    frame.function = process.string(raw.function);
    frame.file = short_file_name(process.info, file);
    frame.path = absolute_path(process.info, file);
    frame.line = raw.line;
    frame.fingerprint = raw.fingerprint;
    frame.user = is_user_file(process.info, file);
    frame.is_generated = !frame.user && is_generated_file(file);
    frame.package = package_of(process.info, file);
    if (const auto cell = process.info.cells.find(file); cell != process.info.cells.end()) {
        frame.cell = cell->second.front();
        if (raw.line > 0 && raw.line < cell->second.size()) frame.source = cell->second[raw.line];
    }
    return frame;
}

}  // namespace

LibraryKey key_of(const Module& module) {
    return {module.path, module.build_id, module.file_size, module.build_id.empty() ? module.modified_s : 0};
}

std::string encode_symbols(const SymbolTable& table) {
    std::string bytes;
    for (const auto& [key, addresses] : table) {
        const auto& [path, build_id, size, modified_s] = key;
        append_clipped(bytes, path);
        append_clipped(bytes, build_id);
        append_number(bytes, size);
        append_number(bytes, modified_s);
        append_number(bytes, addresses.size());
        for (const auto& [address, frames] : addresses) {
            const auto outermost = std::span(frames).last(std::min(frames.size(), max_inlined_frames));
            append_number(bytes, address);
            append_number(bytes, outermost.size());
            for (const SourceFrame& frame : outermost) {
                append_clipped(bytes, frame.function);
                append_clipped(bytes, frame.file);
                append_number(bytes, frame.line);
            }
        }
    }
    return bytes;
}

SymbolTable decode_symbols(std::string_view bytes) {
    Cursor in({reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()});
    SymbolTable table;
    std::size_t entries = 0;
    const auto charge = [&](std::size_t count) {
        entries += count;
        if (entries > max_entries) throw MalformedRecord("there are too many");
    };
    while (!in.at_end()) {
        charge(1);
        Addresses& addresses = table[LibraryKey{in.text(), in.text(), in.number(), in.number()}];
        for (std::uint64_t left = in.number(); left > 0; --left) {
            std::vector<SourceFrame>& frames = addresses[in.number()];
            frames.resize(in.at_most(max_inlined_frames));
            if (frames.empty()) throw MalformedRecord("an address has no frame");
            charge(frames.size());
            for (SourceFrame& frame : frames)
                frame = {std::string(in.text()), std::string(in.text()), in.id()};
        }
    }
    return table;
}

struct Symbolizer::State {
    std::vector<std::string> folders;
    std::mutex mutex;  // libdw is not thread-safe.
    std::map<LibraryKey, Library> libraries;
    std::set<MissingSymbols> missing;

    Library& library(const Module& module) {
        const auto [entry, is_new] = libraries.try_emplace(key_of(module));
        if (is_new) open_files(module, entry->second);
        return entry->second;
    }

    void take_packed_symbols(const Pack& pack) {
        try {
            for (auto& [key, addresses] : decode_symbols(pack.symbols()))
                libraries[key] = {{}, std::move(addresses), true};
        } catch (const MalformedRecord& fault) {
            missing.insert({fault.what(), MissingSymbols::Cause::bad_pack});
        }
    }

    void add_frames(const Process& process, FrameId id, std::vector<Frame>& frames) {
        const RawFrame& raw = process.frames.at(id);
        if (raw.kind == FrameKind::native) {
            add_native_frames(process, raw, frames);
        } else {
            frames.push_back(raw.kind == FrameKind::python ? python_frame(process, raw)
                                                           : joint_frame(raw.kind));
        }
    }

    void open_files(const Module& module, Library& library) {
        std::vector<std::string> paths = {module.path};
        for (const std::string& folder : folders) {
            paths.push_back(fmt::format("{}/{}", folder, base_name(module.path)));
            paths.push_back(fmt::format("{}/{}.debug", folder, base_name(module.path)));
            paths.push_back(fmt::format("{}/{}", folder, module.path));
            if (!module.build_id.empty())
                paths.push_back(fmt::format("{}/{}", folder, debug_file_name(module.build_id)));
        }
        if (!module.build_id.empty()) paths.push_back("/usr/lib/debug/" + debug_file_name(module.build_id));
        bool found_other_build = false;
        for (const std::string& path : paths) {
            auto file = ElfFile::open(path);
            if (file && is_same_build(*file, module, path != module.path)) {
                library.files.push_back(std::move(file));
            } else if (file) {
                found_other_build = true;
            }
        }
        library.is_found = !library.files.empty();
        if (library.is_found || module.path.find('/') == std::string::npos) return;
        missing.insert({module.path,
                        found_other_build ? MissingSymbols::Cause::rebuilt : MissingSymbols::Cause::no_file});
    }

    void add_native_frames(const Process& process, const RawFrame& raw, std::vector<Frame>& frames) {
        Frame frame;
        frame.offset = raw.address;
        const auto module = process.modules.find(raw.module);
        if (module == process.modules.end()) {
            frame.function = "[unknown code]";
            frames.push_back(std::move(frame));
            return;
        }
        frame.module = base_name(module->second.path);
        frame.package = package_of(process.info, module->second.path);
        const bool is_user = is_user_module(process.info, module->second.path);
        const std::scoped_lock lock(mutex);
        for (const SourceFrame& source : library(module->second).resolve(raw.address)) {
            frame.function =
                source.function.empty() ? recorded_name(process, raw, frame.module) : source.function;
            frame.file = short_file_name(process.info, source.file);
            frame.path = source.file;
            frame.line = source.line;
            frame.is_generated =
                frame.function.find("__pyx") != std::string::npos || frame.function.starts_with("__Pyx");
            frame.user = is_user && !is_standard_library(frame);
            frames.push_back(frame);
        }
    }
};

Symbolizer::Symbolizer(std::vector<std::string> folders, const Pack* pack)
    : state_(std::make_unique<State>()) {
    state_->folders = std::move(folders);
    if (pack != nullptr) state_->take_packed_symbols(*pack);
}

Symbolizer::~Symbolizer() = default;

std::vector<Frame> Symbolizer::frames(const Process& process, StackId stack) {
    std::vector<Frame> frames;
    for (const FrameId id : process.frames_of(stack)) state_->add_frames(process, id, frames);
    const auto joint = std::ranges::find(frames, FrameKind::started_by, &Frame::kind);
    if (std::ranges::find(frames.begin(), joint, FrameKind::python, &Frame::kind) == joint) return frames;
    for (Frame& frame : std::span(joint, frames.end()))
        frame.started_thread = std::exchange(frame.user, false);
    return frames;
}

std::vector<Frame> Symbolizer::recorded_frames(const Process& process, StackId stack) {
    if (process.info.property("names_functions").empty()) return frames(process, stack);
    std::vector<Frame> frames;
    for (const FrameId id : process.frames_of(stack)) {
        const RawFrame& raw = process.frames.at(id);
        if (raw.kind == FrameKind::python) frames.push_back(python_frame(process, raw));
        const auto module = process.modules.find(raw.module);
        if (raw.kind != FrameKind::native || module == process.modules.end()) continue;
        Frame& frame = frames.emplace_back();
        frame.module = base_name(module->second.path);
        frame.function = recorded_name(process, raw, frame.module);
    }
    return frames;
}

std::vector<Frame> Symbolizer::expand(const Process& process, FrameId frame) {
    std::vector<Frame> frames;
    state_->add_frames(process, frame, frames);
    return frames;
}

std::string Symbolizer::encoded() const {
    const std::scoped_lock lock(state_->mutex);
    SymbolTable table;
    for (const auto& [key, library] : state_->libraries) {
        if (library.is_found) table[key] = library.known;
    }
    return encode_symbols(table);
}

std::vector<MissingSymbols> Symbolizer::missing() const {
    const std::scoped_lock lock(state_->mutex);
    return {state_->missing.begin(), state_->missing.end()};
}

}  // namespace stepleak::analyzer
