// What a peak is made of, in words.
#pragma once

#include <string>
#include <vector>

#include "account/relief.hpp"
#include "account/resource_peaks.hpp"

namespace stepleak::analyzer {

// As the JSON has it.
std::string key_of(const PeakPart& part);

std::string peak_part_in_words(const PeakPart& part, Resource resource);

struct PeakRow {
    std::size_t depth = 0;  // A row is a part of the last one above it that is less deep.
    double bytes = 0;
    std::string name;
    std::string key{};  // Of its part.
};

// The parts, which sum to the total. Each is followed by at most so many of its modules, holders or details.
std::vector<PeakRow> rows_of(const ResourcePeak& peak, std::size_t most_below);

// "GPU 0's memory peaked at 19.9 GB of 85.5 GB, after step 2"
std::string peak_in_words(const ResourcePeak& peak);

// "40.2 GB activations (39.0 GB in layers.*), 1.2 GB parameters"
std::string composition_in_words(const Composition& composition);

std::vector<std::string> doubts_in_words(const Composition& composition);

// "half the batch frees 20.1 GB"
std::string relief_in_words(const Relief& relief);

}  // namespace stepleak::analyzer
