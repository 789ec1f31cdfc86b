// Numbers and names as people read them, for every format.
#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/text.hpp"
#include "findings/report.hpp"

namespace stepleak::analyzer {

template <typename Value>
std::span<const Value> first_of(const std::vector<Value>& list, std::size_t at_most) {
    return std::span(list).first(std::min(list.size(), at_most));
}

std::string size_in_words(double bytes);                          // "16.8 MB"
std::string rate_in_words(double bytes, Unit unit);               // "16.8 MB per trial"
std::string limit_in_words(double bytes, Unit unit);              // "4 KiB per step"
std::string count_in_words(double count, std::string_view noun);  // "1,024 steps"
std::string estimate_in_words(double count, Unit unit);           // "24,000 steps", "3 hours"
std::string ranks_in_words(std::span<const int> ranks);           // "ranks 0-3, 7"

std::string capitalized(std::string words);

// "2 open files", or "16.8 MB" of a resource that is not counted.
std::string quantity_in_words(double amount, Resource resource);

// "resident memory", "GPU 0's memory"
std::string resource_in_words(Resource resource);

// "4.1 kB per step or 131 kB per trial"
std::string rates_in_words(const std::map<Unit, double>& rates, std::string_view separator);

// "2 DataLoader workers, 1 child process". Empty if it has only other roles.
std::string children_in_words(std::span<const ProcessName> names);

// "Pool worker", or with a count "2 child processes (serve)"
std::string process_in_words(const ProcessName& name, std::optional<double> count = {});

// What was taken for a step and for a trial. Empty if nothing was.
std::string steps_in_words(const Boundaries& boundaries);
std::string trials_in_words(const Boundaries& boundaries);

// "train.py:22 (4.2 MB by step 30)"
std::string plateau_in_words(const Plateau& plateau);

// "stepleak why dump 7c1e90ab --run old". Each option in `arguments` follows a space.
std::string why_line(std::string_view dump, std::string_view subject, std::string_view arguments);

// As a word of a suggested command, where it must not pass for an option.
std::string dump_word(std::string_view dump);

std::string sparkline(const Curve& curve, std::size_t width);

}  // namespace stepleak::analyzer
