#include "symbols/user_code.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

namespace stepleak::analyzer {
namespace {

constexpr auto npos = std::string_view::npos;

// What follows the folder, or nothing if the file lies outside it.
std::string_view below(std::string_view folder, std::string_view file) {
    if (folder.ends_with('/')) folder.remove_suffix(1);
    const bool is_inside =
        !folder.empty() && file.starts_with(folder) && file.substr(folder.size()).starts_with('/');
    return is_inside ? file.substr(folder.size() + 1) : std::string_view{};
}

std::string_view below_library_root(const ProcessInfo& info, std::string_view file) {
    for (const std::string_view root : {"/site-packages/", "/dist-packages/"}) {
        if (const auto at = file.rfind(root); at != npos) return file.substr(at + root.size());
    }
    std::string_view shortest;
    for (const std::string& folder : info.library_paths) {
        const std::string_view rest = below(folder, file);
        if (!rest.empty() && (shortest.empty() || rest.size() < shortest.size())) shortest = rest;
    }
    if (!shortest.empty()) return shortest;
    for (const std::string_view root : {"/lib/python3.", "/lib64/python3.", "/torchinductor_"}) {
        const auto at = file.rfind(root);
        const auto end = at == npos ? npos : file.find('/', at + root.size());
        if (end != npos) return file.substr(end + 1);
    }
    return {};
}

bool has_argument(const ProcessInfo& info, std::string_view argument) {
    return std::find(info.arguments.begin(), info.arguments.end(), argument) != info.arguments.end();
}

std::string_view script_folder(const ProcessInfo& info) {
    for (const std::string_view word : info.arguments) {
        if (word.starts_with('/') && word.ends_with(".py")) return word.substr(0, word.rfind('/'));
    }
    return {};
}

}  // namespace

bool is_user_file(const ProcessInfo& info, std::string_view python_file) {
    // Other names in angle brackets are frozen modules and generated code.
    if (python_file == "<string>")
        return has_argument(info, "-c") && !has_argument(info, "--multiprocessing-fork");
    if (python_file.starts_with('<')) return python_file == "<stdin>" || python_file.starts_with("<ipython");
    return !python_file.empty() && below_library_root(info, python_file).empty() &&
           !is_generated_file(python_file);
}

bool is_generated_file(std::string_view python_file) {
    constexpr std::size_t inductor_name_size = 52 + 3;  // A hash, in a folder named by two of its letters.
    const std::string_view name = base_name(python_file);
    if (name.size() == inductor_name_size &&
        python_file.ends_with(fmt::format("/{}/{}", name.substr(1, 2), name)))
        return true;
    constexpr auto prefixes = std::to_array<std::string_view>(
        {"__autograph_generated_file", "_remote_module_", "fx_generated_", "__compiled_fn_"});
    return (python_file.starts_with('<') && !python_file.starts_with("<frozen ")) ||
           std::ranges::any_of(prefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
}

std::string package_of(const ProcessInfo& info, std::string_view file) {
    const std::string_view inside = below_library_root(info, file);
    if (inside.empty()) return "";
    const std::string_view root = base_name(file.substr(0, file.size() - inside.size() - 1));
    if (root.starts_with("python3.") || root == "lib-dynload" || root.starts_with("torchinductor_"))
        return "";
    // A framework that runs from a checkout is its own root. `numpy.libs` is a part of `numpy`.
    return std::string(root.ends_with("-packages") ? inside.substr(0, inside.find_first_of("/.")) : root);
}

bool is_user_module(const ProcessInfo& info, std::string_view library_path) {
    constexpr std::array<std::string_view, 6> system_folders = {
        "/lib", "/lib64", "/usr/lib", "/usr/lib64", "/usr/local/cuda", "/opt/conda"};
    if (!info.property("python").empty() || library_path.empty()) return false;
    return below_library_root(info, library_path).empty() &&
           std::none_of(system_folders.begin(), system_folders.end(),
                        [&](std::string_view folder) { return !below(folder, library_path).empty(); });
}

std::string short_file_name(const ProcessInfo& info, std::string_view file) {
    std::string_view name = below_library_root(info, file);
    if (name.empty()) name = below(info.property("directory"), file);
    if (name.empty()) name = below(script_folder(info), file);
    if (name.empty()) name = file;
    while (name.starts_with("./")) name.remove_prefix(2);
    return std::string(name);
}

UserLines::Facts UserLines::frame_facts(FrameId id) {
    const auto [entry, is_new] = frames_.try_emplace(id);
    Facts& facts = entry->second;
    if (!is_new) return facts;
    const RawFrame& frame = process_.frames.at(id);
    if (frame.kind == FrameKind::python) {
        const std::string_view file = process_.string(frame.file);
        facts.line =
            lines_.try_emplace(std::to_string(frame.line).append(":").append(file), id).first->second;
        facts.preference = is_user_file(process_.info, file) ? 4 : 3;
        facts.is_in_import = file.starts_with("<frozen importlib");
    } else if (frame.kind == FrameKind::native) {
        const auto module = process_.modules.find(frame.module);
        const bool is_user =
            module != process_.modules.end() && is_user_module(process_.info, module->second.path);
        facts = {.line = id, .preference = is_user ? 2 : 1};
    }
    return facts;
}

// The recursion is as deep as a stack, which the loader limits.
UserLines::Facts UserLines::facts(StackId stack) {
    if (stack == 0) return {};
    if (const Facts* known = stacks_.find(stack)) return *known;
    const StackNode& node = process_.stacks.at(stack);
    const FrameKind kind = process_.frames.at(node.frame).kind;
    Facts outer = facts(node.outer);
    if (outer.is_origin && kind == FrameKind::python) outer = {};
    const Facts inner = frame_facts(node.frame);
    Facts result = inner.preference >= outer.preference ? inner : outer;
    result.is_in_import = inner.is_in_import || outer.is_in_import;
    result.is_origin = outer.is_origin || kind == FrameKind::started_by;
    stacks_.try_emplace(stack, result);
    return result;
}

}  // namespace stepleak::analyzer
