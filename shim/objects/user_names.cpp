// Learns which names the user's code spells as attributes, from its source. They tell the user's attributes
// from a library's. A key of a dict that is such a name is no data, and is recorded.
#include <algorithm>

#include "base/fixed_text.hpp"
#include "dump/user_source.hpp"
#include "objects/walk.hpp"

namespace stepleak::shim::graph {
namespace {

// A library that runs from a checkout passes for the user's code, and may be large.
constexpr std::size_t most_source = std::size_t{16} << 20;

// A larger dict holds data, not attributes.
constexpr std::size_t max_keys = 256;

// By hash. A forked child keeps them.
constinit Map<bool> files;  // Whether each was read.
constinit Map<bool> attributes;
constinit std::size_t source_read = 0;

std::uint64_t key_of(std::string_view text) { return hash_text(text) | 1; }

void skip_string(std::string_view& source) {
    const bool is_long = source.starts_with(R"(""")") || source.starts_with("'''");
    const std::string_view quotes = first_letters(source, is_long ? 3 : 1);
    source.remove_prefix(quotes.size());
    while (!source.empty() && !source.starts_with(quotes) && (is_long || source.front() != '\n'))
        source.remove_prefix(std::min<std::size_t>(source.front() == '\\' ? 2 : 1, source.size()));
    if (source.starts_with(quotes)) source.remove_prefix(quotes.size());
}

void add_attributes(std::string_view source) {
    while (!source.empty()) {
        const char letter = source.front();
        if (letter == '#') {
            take_until(source, "\n");
        } else if (letter == '"' || letter == '\'') {
            skip_string(source);
        } else {
            source.remove_prefix(1);
            if (letter != '.' || source.empty() || is_digit(source.front())) continue;
            const auto size = std::ranges::find_if_not(source, is_in_name) - source.begin();
            if (size > 0 && !attributes.set(key_of(first_letters(source, size)), true)) return;
        }
    }
}

void read_sources(const Walk& walk) {
    static constinit PathText path;
    Scoped<Vector<char>> buffer;
    walk.extras.for_each([&](std::uint64_t node, const Extra& extra) {
        if ((walk.nodes[node].flags & NodeFlag::root) == 0 || extra.file == 0) return;
        const std::string_view file = walk.names.text(extra.file);
        const bool has_room = source_read < most_source || walk.names.text(extra.name) == "__main__";
        if (!has_room || files.find(key_of(file)) != nullptr) return;
        const std::string_view source = read_users_source((path.clear() << file).c_str(), buffer);
        if (!files.set(key_of(file), !source.empty())) return;
        source_read += source.size();
        add_attributes(source);
    });
}

}  // namespace

bool knows_users_attributes() { return source_read > 0; }

bool is_users_attribute(std::string_view name) { return attributes.find(key_of(name)) != nullptr; }

bool is_users_file(std::string_view path) {
    const bool* was_read = files.find(key_of(path));
    return was_read != nullptr && *was_read;
}

void name_keys(Walk& walk) {
    read_sources(walk);
    for (NodeId dict = 1; dict < walk.nodes.size() && knows_users_attributes(); ++dict) {
        const Node& node = walk.nodes[dict];
        if (!node.verified || node.is_namespace || walk.type(dict).shape != Shape::dict ||
            walk.references.of(dict).empty() || field(node.address, offset::size) > max_keys)
            continue;
        for_each_item(node.address, [&](Address key, Address value) {
            if (!is_users_attribute(text_of(key))) return;
            if (const NodeId item = walk.object_at(value))
                walk.check(walk.named_keys.push_back({dict, item, walk.names.add_str(key)}));
        });
    }
}

}  // namespace stepleak::shim::graph
