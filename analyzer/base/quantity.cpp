#include "base/quantity.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <charconv>
#include <cmath>
#include <optional>

#include "base/error.hpp"
#include "base/spelling.hpp"

namespace stepleak::analyzer {
namespace {

constexpr std::array<std::string_view, 9> size_names = {"B",  "kB",  "KiB", "MB", "MiB",
                                                        "GB", "GiB", "TB",  "TiB"};

struct Prefix {
    char letter;
    std::string_view decimal;
    std::string_view binary;
};
constexpr std::array prefixes = {Prefix{'k', "kilo", "kibi"}, Prefix{'m', "mega", "mebi"},
                                 Prefix{'g', "giga", "gibi"}, Prefix{'t', "tera", "tebi"}};

struct UnitWord {
    std::string_view word;
    Quantity worth;
};
constexpr std::array unit_words = {
    UnitWord{"step", {1, Unit::step}},      UnitWord{"trial", {1, Unit::trial}},
    UnitWord{"second", {1, Unit::second}},  UnitWord{"sec", {1, Unit::second}},
    UnitWord{"minute", {60, Unit::second}}, UnitWord{"min", {60, Unit::second}},
    UnitWord{"hour", {3600, Unit::second}}, UnitWord{"h", {3600, Unit::second}},
    UnitWord{"s", {1, Unit::second}},
};

// Text pasted from a document has no-break and thin spaces.
constexpr std::array<std::string_view, 5> spaces = {" ", "\t", "\u00a0", "\u2009", "\u202f"};

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

// Takes a value apart from left to right. Spaces between the parts do not matter.
class Scanner {
public:
    Scanner(std::string_view text, std::string_view example) : text_(text), rest_(text), example_(example) {}

    [[noreturn]] void fail(std::string_view why) const {
        throw Error(fmt::format("cannot read '{}': {}", text_, why));
    }

    [[noreturn]] void fail_for_lack_of(std::string_view part) const {
        fail(fmt::format("expected {}, as in {}", part, example_));
    }

    bool take(std::string_view token) {
        skip_spaces();
        if (!folded(rest_.substr(0, token.size())).starts_with(token)) return false;
        rest_.remove_prefix(token.size());
        return true;
    }

    std::optional<double> number() {
        if (take("-")) fail("it must not be negative");
        if (rest_.empty() || !(is_digit(rest_.front()) || rest_.front() == '.')) return std::nullopt;
        const std::string_view written = rest_.substr(0, rest_.find_first_not_of("0123456789.,_eE+-"));
        if (written.find(',') < written.size() - 1) {
            fail("a comma could mark decimals or thousands; write 1.5 or 1500");
        }
        std::string digits(written);
        std::erase(digits, '_');
        double value = 0;
        const auto [end, error] = std::from_chars(digits.data(), digits.data() + digits.size(), value);
        if (error != std::errc{} || value > 1e18) fail_for_lack_of("a number from 0 to 1e18");
        rest_.remove_prefix(written.size() - (digits.data() + digits.size() - end));
        return value;
    }

    double required_number() {
        const std::optional<double> value = number();
        if (!value) fail_for_lack_of("a number");
        return *value;
    }

    // The next word, unless that is "per".
    std::string_view word() {
        skip_spaces();
        std::size_t size = 0;
        while (size < rest_.size() && std::isalpha(static_cast<unsigned char>(rest_[size])) != 0) ++size;
        const std::string_view letters = rest_.substr(0, size);
        if (folded(letters) == "per") return {};
        rest_.remove_prefix(size);
        return letters;
    }

    void finish() {
        skip_spaces();
        if (!rest_.empty())
            fail(fmt::format("'{}' is left over; write one value, as in {}", rest_, example_));
    }

private:
    void skip_spaces() {
        for (bool skipped = true; skipped;) {
            const auto* space =
                std::ranges::find_if(spaces, [&](auto one) { return rest_.starts_with(one); });
            skipped = space != spaces.end();
            if (skipped) rest_.remove_prefix(space->size());
        }
    }

    std::string_view text_;
    std::string_view rest_;
    std::string_view example_;
};

std::string singular(std::string_view word) {
    std::string name = folded(word);
    if (name.size() > 2 && name.ends_with('s')) name.pop_back();
    return name;
}

double bytes_in(std::string_view word, const Scanner& scanner) {
    const std::string name = singular(word);
    if (name == "b" || name == "byte") return 1;
    for (std::size_t i = 0; i < prefixes.size(); ++i) {
        const auto& [letter, decimal, binary] = prefixes.at(i);
        const std::string first(1, letter);
        if (name == first + "b" || name == std::string(decimal) + "byte") return std::pow(1000, i + 1);
        if (name == first + "ib" || name == first + "i" || name == std::string(binary) + "byte") {
            return std::pow(1024, i + 1);
        }
        if (name == first) {
            scanner.fail(fmt::format("'{}' could count in 1000s or 1024s; write {} or {}", word,
                                     size_names.at(2 * i + 1), size_names.at(2 * i + 2)));
        }
    }
    scanner.fail(fmt::format("unknown size unit '{}'; {}", word, suggestion(word, size_names)));
}

Quantity units_in(std::string_view word, const Scanner& scanner) {
    if (word.empty()) scanner.fail_for_lack_of("step, trial or second");
    const auto* found = std::ranges::find(unit_words, singular(word), &UnitWord::word);
    if (found == unit_words.end()) {
        scanner.fail(fmt::format("unknown unit '{}'; {}", word, suggestion(word, unit_names)));
    }
    return found->worth;
}

// A count and a unit, which may be left out.
Quantity scan_span(Scanner& scanner, std::string_view usual_unit) {
    const double count = scanner.required_number();
    const std::string_view word = scanner.word();
    scanner.finish();
    const Quantity each = units_in(word.empty() ? usual_unit : word, scanner);
    return {count * each.amount, each.unit};
}

}  // namespace

double parse_share(std::string_view text) {
    Scanner scanner(text, "5%");
    const double percent = scanner.required_number();
    if (!scanner.take("%")) scanner.fail_for_lack_of("a percent sign");
    scanner.finish();
    return percent / 100;
}

double parse_size(std::string_view text, std::string_view example) {
    Scanner scanner(text, example);
    const double count = scanner.required_number();
    const std::string_view word = scanner.word();
    scanner.finish();
    if (word.empty() && count != 0) scanner.fail_for_lack_of("a size unit");
    return word.empty() ? 0 : count * bytes_in(word, scanner);
}

Quantity parse_rate(std::string_view text) {
    Scanner scanner(text, "4KiB/step");
    double bytes = scanner.required_number();
    if (const std::string_view word = scanner.word(); !word.empty()) bytes *= bytes_in(word, scanner);
    if (!scanner.take("/") && !scanner.take("per")) scanner.fail_for_lack_of("/step, /trial or /second");
    const double count = scanner.number().value_or(1);
    if (count < 1e-9) scanner.fail("it divides by zero");
    const Quantity per = units_in(scanner.word(), scanner);
    scanner.finish();
    return {bytes / (count * per.amount), per.unit};
}

Quantity parse_span(std::string_view text) {
    Scanner scanner(text, "20steps");
    return scan_span(scanner, "step");
}

double parse_seconds(std::string_view text) {
    Scanner scanner(text, "30s");
    const auto [amount, unit] = scan_span(scanner, "second");
    if (unit != Unit::second || amount <= 0) scanner.fail("it must be a time above zero, such as 30s");
    return amount;
}

std::map<Unit, double> one_per_unit(std::span<const std::string> texts, Quantity (*parse)(std::string_view)) {
    std::map<Unit, double> amounts;
    for (const std::string& text : texts) {
        const auto [amount, unit] = parse(text);
        if (!amounts.emplace(unit, amount).second) {
            throw Error(
                fmt::format("'{}' is a second value in {}s; give each unit once", text, name_of(unit)));
        }
    }
    return amounts;
}

}  // namespace stepleak::analyzer
