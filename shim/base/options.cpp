#include "base/options.hpp"

#include <cstdlib>

#include "base/fixed_text.hpp"
#include "base/guards.hpp"
#include "base/symbols.hpp"
#include "base/system.hpp"

namespace stepleak::shim {
namespace {

constexpr std::size_t smallest_dump_size = std::size_t{64} << 10;

constinit PathText directory;
constinit Text<128> run;

void reject(const char* name, std::string_view expected) {
    Text<400> message;
    warn((message << "ignoring " << name << '=' << variable(name) << ": give " << expected).view());
}

bool equals_any(std::string_view text, std::initializer_list<std::string_view> words) {
    return std::any_of(words.begin(), words.end(), [text](std::string_view word) {
        const auto same = [](char one, char other) { return lower_case(one) == lower_case(other); };
        return std::equal(word.begin(), word.end(), text.begin(), text.end(), same);
    });
}

bool read_switch(const char* name) {
    const std::string_view text = variable(name);
    if (equals_any(text, {"1", "true", "yes", "on"})) return true;
    if (!equals_any(text, {"", "0", "false", "no", "off"})) reject(name, "1 or 0");
    return false;
}

std::size_t bytes_in_unit(std::string_view unit) {
    if (equals_any(unit, {"", "B"})) return 1;
    if (equals_any(unit, {"kB"})) return 1'000;
    if (equals_any(unit, {"MB"})) return 1'000'000;
    if (equals_any(unit, {"GB"})) return 1'000'000'000;
    if (equals_any(unit, {"KiB"})) return std::size_t{1} << 10;
    if (equals_any(unit, {"MiB"})) return std::size_t{1} << 20;
    return equals_any(unit, {"GiB"}) ? std::size_t{1} << 30 : 0;
}

void read_size(const char* name, std::size_t& size) {
    std::string_view text = variable(name);
    if (text.empty()) return;
    const std::uint64_t number = take_number(text).value_or(0);
    if (text.starts_with(' ')) text.remove_prefix(1);
    std::size_t bytes = 0;
    if (__builtin_mul_overflow(number, bytes_in_unit(text), &bytes) || bytes < smallest_dump_size) {
        reject(name, "a whole number and a unit, such as 256MiB, of at least 64KiB");
    } else {
        size = bytes;
    }
}

void read_limits(const char* name, GrowthLimits& limits) {
    std::string_view text = variable(name);
    if (text.empty()) return;
    GrowthLimits given;
    for (std::int64_t* limit : {&given.per_step, &given.per_trial, &given.per_second}) {
        std::string_view field = limit != &given.per_second ? take_until(text, ",") : text;
        const std::optional number = take_number(field);
        if (!number || !field.empty())
            return reject(name, "bytes per step, trial and second, as in 1,20,300");
        *limit = static_cast<std::int64_t>(std::min<std::uint64_t>(*number, *limit));
    }
    limits = given;
}

void read_directory() {
    const std::string_view given = variable("STEPLEAK_DIR");
    if (given.starts_with('/')) {
        directory << given;
        return;
    }
    static constinit std::array<char, 4096> buffer{};
    if (const std::string_view base = working_directory(buffer); !base.empty()) directory << base << '/';
    directory << (given.empty() ? "stepleak-dump" : given);
    // A child that starts in another directory must write to the same dump. Bash defines a setenv of its
    // own, and its start-up undoes what that has set.
    if (auto* set = reinterpret_cast<decltype(&setenv)>(find_next_symbol("setenv")))
        set("STEPLEAK_DIR", directory.c_str(), 1);
}

}  // namespace

std::string_view variable(const char* name) {
    const char* value = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): there is no safer way
    return value != nullptr ? value : "";
}

void read_options() {
    options.disabled = read_switch("STEPLEAK_DISABLE");
    if (options.disabled) return;
    options.exact = read_switch("STEPLEAK_EXACT");
    options.cupti = equals_any(variable("STEPLEAK_CUDA"), {"cupti"});
    if (!options.cupti && !equals_any(variable("STEPLEAK_CUDA"), {"", "hooks"})) {
        reject("STEPLEAK_CUDA", "hooks or cupti");
    }
    read_size("STEPLEAK_MAX_SIZE", options.max_dump_size);
    read_limits("STEPLEAK_GROWTH_LIMITS", options.limits);
    read_directory();
    options.directory = directory.c_str();
    options.run = (run << variable("STEPLEAK_RUN")).view();
}

void take_options(const attach::Request& request) {
    const Options usual;
    options = {.exact = request.exact,
               .max_dump_size = request.max_dump_size != 0 ? request.max_dump_size : usual.max_dump_size,
               .directory = (directory.clear() << request.directory.data()).c_str(),
               .run = (run.clear() << request.run.data()).view(),
               .limits = {std::min(request.limit_per_step, usual.limits.per_step),
                          std::min(request.limit_per_trial, usual.limits.per_trial),
                          std::min(request.limit_per_second, usual.limits.per_second)}};
}

}  // namespace stepleak::shim
