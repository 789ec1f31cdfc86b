#include "gate/config.hpp"

#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <cerrno>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <span>
#include <utility>

#include "base/error.hpp"
#include "base/quantity.hpp"
#include "base/spelling.hpp"

namespace stepleak::analyzer {
namespace {

// An Error that already names its line.
class PlacedError : public Error {
public:
    using Error::Error;
};

std::string place_of(const toml::source_region& source) {
    return fmt::format("{}:{}", *source.path, source.begin.line);
}

// Runs `read`, and puts the file and the line before the message of any Error.
template <typename Read>
auto at(const toml::source_region& source, const Read& read) {
    try {
        return read();
    } catch (const PlacedError&) {
        throw;
    } catch (const Error& error) {
        throw PlacedError(fmt::format("{}: {}", place_of(source), error.what()));
    }
}

// Calls `read(key, value)` for each entry of a table, with the key spelled as in `keys`.
template <typename Read>
void for_each_entry(const toml::node& node, std::string_view what, std::span<const std::string_view> keys,
                    const Read& read) {
    if (!node.is_table()) throw Error(fmt::format("expected a table, with keys such as {}", keys.front()));
    std::vector<bool> seen(keys.size());
    for (const auto& entry : *node.as_table()) {
        at(entry.first.source(), [&] {
            const std::size_t position = choose(what, entry.first.str(), keys);
            if (seen[position]) throw Error(fmt::format("{} is given twice; keep one", keys[position]));
            seen[position] = true;
            read(keys[position], entry.second);
        });
    }
}

// Calls `read` for each element of an array, or once for any other value.
template <typename Read>
void for_each_element(const toml::node& node, const Read& read) {
    if (!node.is_array()) return read(node);
    for (const toml::node& element : *node.as_array()) at(element.source(), [&] { read(element); });
}

std::string text_of(const toml::node& node) {
    if (!node.is_string()) throw Error("expected text in double quotes");
    const std::string& text = node.as_string()->get();
    const std::size_t first = text.find_first_not_of(" \t\r\n");
    if (first == std::string::npos) throw Error("the value is empty; fill it in or remove the line");
    return text.substr(first, text.find_last_not_of(" \t\r\n") + 1 - first);
}

// A bare number goes to the parser too, which knows whether it needs a unit.
std::string quantity_of(const toml::node& node) {
    if (const auto* integer = node.as_integer()) return fmt::format("{}", integer->get());
    if (const auto* real = node.as_floating_point()) return fmt::format("{}", real->get());
    return text_of(node);
}

std::map<Unit, double> quantities_of(const toml::node& node, Quantity (*parse)(std::string_view)) {
    std::vector<std::string> texts;
    std::map<Unit, double> amounts;
    for_each_element(node, [&](const toml::node& element) {
        texts.push_back(quantity_of(element));
        amounts = one_per_unit(texts, parse);
    });
    return amounts;
}

std::string date_of(const toml::node& node) {
    std::optional<toml::date> date = node.value<toml::date>();
    if (const auto* moment = node.as_date_time()) date = moment->get().date;
    try {
        if (node.is_string()) date = toml::parse("day=" + text_of(node))["day"].value<toml::date>();
    } catch (const toml::parse_error&) {
        date.reset();
    }
    if (!date) throw Error("expected a date as year-month-day, such as 2030-01-31");
    return fmt::format("{:04}-{:02}-{:02}", date->year, date->month, date->day);
}

std::string id_of(const toml::node& node) {
    const std::string id = folded(text_of(node));
    if (id.size() != 8 || id.find_first_not_of("0123456789abcdef") != std::string::npos) {
        throw Error(
            fmt::format("'{}' is no finding's id; copy the 8 hexadecimal digits from the report", id));
    }
    return id;
}

std::string pattern_of(const toml::node& node) {
    const std::string pattern = text_of(node);
    if (pattern.find_first_not_of("* ") == std::string::npos) {
        throw Error("this pattern would suppress every finding; name a part of the frame, type or holder");
    }
    return pattern;
}

Suppression suppression_of(const toml::node& node) {
    constexpr std::array<std::string_view, 7> keys = {"id",     "frame",  "type",   "holder",
                                                      "reason", "budget", "expires"};
    Suppression suppression;
    suppression.name.where = place_of(node.source());
    for_each_entry(node, "key of a suppression", keys, [&](std::string_view key, const toml::node& value) {
        if (key == "id") suppression.id = id_of(value);
        if (key == "frame") suppression.frame = pattern_of(value);
        if (key == "type") suppression.type = pattern_of(value);
        if (key == "holder") suppression.holder = pattern_of(value);
        if (key == "reason") suppression.name.reason = text_of(value);
        if (key == "budget") suppression.budget = quantities_of(value, parse_rate);
        if (key == "expires") suppression.name.expires = date_of(value);
    });
    if ((suppression.id + suppression.frame + suppression.type + suppression.holder).empty()) {
        throw Error("this suppression matches nothing; give it an id, frame, type or holder");
    }
    if (suppression.name.reason.empty()) throw Error("this suppression has no reason; add reason = \"...\"");
    return suppression;
}

void read_domain(const std::string& domain, const toml::node& node, Config& config) {
    constexpr std::array<std::string_view, 2> keys = {"max-growth", "max-peak"};
    for_each_entry(node, "key of a domain", keys, [&](std::string_view key, const toml::node& value) {
        if (key == "max-peak") return config.ceilings.push_back({domain, parse_size(quantity_of(value))});
        for (const auto& [unit, bytes] : quantities_of(value, parse_rate)) {
            config.limits.by_domain[{domain, unit}] = bytes;
        }
    });
}

void read_setting(std::string_view key, const toml::node& value, DomainNames domains, Config& config) {
    if (key == "max-growth") {
        for (const auto& [unit, bytes] : quantities_of(value, parse_rate))
            config.limits.overall[unit] = bytes;
    } else if (key == "warm-up") {
        config.limits.warm_up = quantities_of(value, parse_span);
    } else if (key == "max-unexplained") {
        config.limits.unexplained = quantities_of(value, parse_rate);
    } else if (key == "max-peak") {
        config.ceilings.push_back({"", parse_size(quantity_of(value))});
    } else if (key == "domain") {
        for_each_entry(value, "domain", domains, [&](std::string_view name, const toml::node& table) {
            read_domain(std::string(name), table, config);
        });
    } else {
        for_each_element(
            value, [&](const toml::node& table) { config.suppressions.push_back(suppression_of(table)); });
    }
}

std::string_view syntax_hint(std::string_view text, std::size_t line_number) {
    for (; line_number > 1; --line_number) text.remove_prefix(text.find('\n') + 1);
    const std::string_view line = text.substr(0, text.find('\n'));
    const std::size_t equals = line.find('=');
    if (line.find("expires") < equals) return "; write a date as year-month-day, such as 2030-01-31";
    if (line.find("\u201c") != std::string_view::npos) return "; replace the curly quotes with straight ones";
    if (line.find("\u00a0") != std::string_view::npos) return "; replace the no-break space with a plain one";
    if (line.find('[') < equals) return "";
    if (equals == std::string_view::npos) return "; a setting looks like max-growth = \"4KiB/step\"";
    return line.find_first_of("\"'") == std::string_view::npos ? "; put the value in double quotes" : "";
}

toml::table parse_document(std::string_view text, const std::string& path) {
    try {
        return toml::parse(text, path);
    } catch (const toml::parse_error& error) {
        const std::size_t line = error.source().begin.line;
        throw Error(fmt::format("{}:{}: {}{}", path, line, error.description(), syntax_hint(text, line)));
    }
}

// No other tool would complain of these, and their limits would be lost.
void refuse_misplaced_tables(const toml::table& pyproject) {
    for (const std::string_view name : {"stepleak", "tools.stepleak", "domain", "suppress"}) {
        const toml::node* table = pyproject.at_path(name).node();
        if (table == nullptr) continue;
        throw Error(fmt::format("{}: in a pyproject.toml, '{}' must be written tool.stepleak{}",
                                place_of(table->source()), name,
                                name.ends_with("stepleak") ? "" : fmt::format(".{}", name)));
    }
}

namespace fs = std::filesystem;

std::string read_config_file(const std::string& path) {
    return read_text_file(path, "configuration", std::size_t{1} << 20);
}

bool is_there(const fs::path& path) {
    std::error_code ignored;
    return fs::exists(fs::symlink_status(path, ignored));
}

std::optional<Config> config_in(const fs::path& folder, DomainNames domains) {
    const std::string own = folder / "stepleak.toml";
    const std::string shared = folder / "pyproject.toml";
    std::optional<Config> config;
    if (is_there(shared)) {
        // A pyproject.toml that does not mention us is not ours to find fault with.
        const std::string text = read_config_file(shared);
        if (text.find("stepleak") != std::string::npos) config = parse_config(text, shared, domains);
    }
    if (!is_there(own)) return config;
    if (config)
        throw Error(
            fmt::format("both {} and {} configure stepleak; keep one, or pass --config", own, shared));
    return parse_config(read_config_file(own), own, domains);
}

}  // namespace

std::optional<Config> parse_config(std::string_view text, const std::string& path, DomainNames domains) {
    const toml::table document = parse_document(text, path);
    const toml::node* settings = document["tool"]["stepleak"].node();
    const bool is_pyproject = path == "pyproject.toml" || path.ends_with("/pyproject.toml");
    if (is_pyproject) refuse_misplaced_tables(document);
    if (settings == nullptr && is_pyproject) return std::nullopt;
    // In a file of our own, anything beside [tool.stepleak] is a mistake, which the check of keys reports.
    const bool has_strays = document.size() > 1 && !is_pyproject && !document.contains("project");
    if (settings == nullptr || has_strays) settings = &document;

    constexpr std::array<std::string_view, 6> keys = {"max-growth",      "warm-up", "max-peak",
                                                      "max-unexplained", "domain",  "suppress"};
    Config config;
    config.path = path;
    at(settings->source(), [&] {
        for_each_entry(*settings, "key", keys, [&](std::string_view key, const toml::node& value) {
            read_setting(key, value, domains, config);
        });
    });
    return config;
}

std::string read_text_file(const std::string& path, std::string_view what, std::size_t max_size) {
    const auto failure = [&](std::string_view why) {
        return Error(fmt::format("cannot read the {} {}: {}", what, path, why));
    };
    std::ifstream file(path, std::ios::binary);
    std::string text;
    std::array<char, 65536> chunk{};
    while (file && text.size() <= max_size)
        text.append(chunk.data(), file.read(chunk.data(), chunk.size()).gcount());
    if (text.size() > max_size) throw failure(fmt::format("it is larger than {} MiB", max_size >> 20));
    if (!file.eof()) throw failure(std::strerror(errno));
    if (text.find('\0') != std::string::npos) throw failure("it is UTF-16 or not text; save it as UTF-8");
    return text;
}

Config load_config(const std::string& path, DomainNames domains) {
    if (!path.empty()) {
        if (auto config = parse_config(read_config_file(path), path, domains)) return *config;
        throw Error(fmt::format("{} has no [tool.stepleak] table; add one, or leave out --config", path));
    }
    std::error_code ignored;
    fs::path absolute = fs::current_path(ignored);
    for (fs::path folder;; folder /= "..", absolute = absolute.parent_path()) {
        if (auto config = config_in(folder, domains)) return *config;
        if (is_there(folder / ".git") || absolute == absolute.parent_path()) return {};
    }
}

}  // namespace stepleak::analyzer
