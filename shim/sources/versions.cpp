// Records the versions of the installed packages that the job has imported, as a bug report needs them.
#include <algorithm>
#include <utility>

#include "base/fixed_text.hpp"
#include "cpython/objects.hpp"
#include "sources/sources.hpp"

namespace stepleak::shim {
namespace {

using Version = Text<64>;

// A forked child keeps these, and leaves to its parent what that has written.
constinit Map<bool> packages;
constinit std::size_t module_count = 0;

// The folder of installed packages that the file lies in. Empty if there is none.
std::string_view folder_of(std::string_view file) {
    constexpr std::string_view end = "-packages/";
    const std::size_t at = file.rfind(end);
    return at != std::string_view::npos ? first_letters(file, at + end.size()) : "";
}

// From the name of its `PACKAGE-VERSION.dist-info`.
void find_installed_version(std::string_view folder, std::string_view package, Version& version) {
    static constinit PathText path;
    for_each_entry((path.clear() << folder).c_str(), [&](const FolderEntry& entry) {
        constexpr std::string_view suffix = ".dist-info";
        std::string_view name = entry.name;
        if (!name.ends_with(suffix)) return;
        name.remove_suffix(suffix.size());
        if (std::ranges::equal(take_until(name, "-"), package, {}, lower_case, lower_case))
            version.clear() << name;
    });
}

void write_version(Address key, Address module) {
    const std::string_view package = text_of(key);
    if (package.empty() || package.starts_with('_') || contains(package, ".") ||
        packages.find(hash_text(package) | 1) != nullptr)
        return;
    Address type = type_of(module);
    while (type != 0 && c_name_of(type) != "module") type = field(type, offset::type_base);
    const Address globals = type != 0 ? field(module, offset::module_dict) : 0;
    const std::string_view folder = folder_of(text_of(dict_item(globals, "__file__")));
    Version version;
    // Some packages forget to raise their own attribute.
    if (!folder.empty()) find_installed_version(folder, package, version);
    if (!folder.empty() && version.view().empty()) version << text_of(dict_item(globals, "__version__"));

    const Locked locked;
    if (!locked || !packages.set(hash_text(package) | 1, true) || version.view().empty()) return;
    Text<128> property;
    write_property(locked, (property << format::version_prefix << package).view(), version.view());
}

void write_new_versions(const Inside& /*inside*/, bool /*forced*/) {
    if (!holds_gil()) return;
    const Address modules = py.PyImport_GetModuleDict();
    if (std::exchange(module_count, field(modules, offset::size)) != field(modules, offset::size))
        for_each_item(modules, write_version);
}

}  // namespace

constinit const Source version_source{.measure = write_new_versions};

}  // namespace stepleak::shim
