// The peak of each resource over all the processes of a run.
#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "account/resource_peaks.hpp"
#include "run/dump.hpp"

namespace stepleak::analyzer {

// A line of code, as it is known again after edits that have moved it.
struct LineKey {
    Domain domain;
    std::string function;
    std::string names;  // The hash of those on the line, or else its file and number.

    auto operator<=>(const LineKey&) const = default;
};

struct LineAtPeak {
    double bytes = 0;
    std::size_t member = 0;  // Its largest site.
    StackId stack = 0;
    double bytes_of_site = 0;
};

// What the job needs, without what stepleak and other programs have.
struct JobPeak {
    double total = 0;
    double doubt_of_remainder = 0;
    PeakParts parts;
    std::map<std::string, double> modules;
    std::map<std::vector<std::string>, double> holders;
    std::map<LineKey, LineAtPeak> lines;

    void add(const JobPeak& other);
};

// A device's memory and descriptors are those of the fullest process. The others are summed over the
// processes that ran on one host at once, each at its own peak.
std::map<Resource::Kind, JobPeak> find_job_peaks(const Dump& dump);

}  // namespace stepleak::analyzer
