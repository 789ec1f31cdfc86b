#include "holders/tally.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <tuple>

namespace stepleak::analyzer {
namespace {

// Free lists and a graph's moment make a few ages irregular.
constexpr double min_share_of_usual = 0.6;
constexpr double max_error = 1.5;

// The value that most have, or 0.
double usual(const std::vector<double>& values) {
    std::map<double, double> counts;
    for (const double value : values) {
        if (++counts[value] >= min_share_of_usual * static_cast<double>(values.size())) return value;
    }
    return 0;
}

auto without_shape(const TensorInfo& tensor) {
    return std::tuple(tensor.dtype, tensor.device, tensor.placement, tensor.mesh, tensor.shape.size());
}

}  // namespace

Tally count_by_age(std::span<const float> ages, double mean) {
    std::map<float, double> by_age;
    for (const float age : ages) ++by_age[age];
    std::vector<double> counts;
    std::vector<double> gaps;
    for (auto entry = by_age.begin(); entry != by_age.end(); ++entry) {
        counts.push_back(entry->second);
        if (entry != by_age.begin()) gaps.push_back(entry->first - std::prev(entry)->first);
    }
    const double count = usual(counts);
    const double period = gaps.empty() && mean > 0 ? std::round(count / mean) : usual(gaps);
    const bool fits = period >= 1 && period == std::round(period) && count / period <= mean * max_error &&
                      count / period * max_error >= mean;
    return fits ? Tally{.count = count, .period = period, .is_exact = true} : Tally{.count = mean};
}

void add_shapes(Tally& tally, std::span<const TensorInfo> tensors) {
    if (tensors.empty()) return;
    TensorInfo largest = *std::ranges::max_element(tensors, {}, &TensorInfo::local_bytes);
    std::set<std::pair<std::string, std::vector<std::int64_t>>> shapes;
    std::set<std::size_t> varying;
    bool are_alike = true;
    for (const TensorInfo& tensor : tensors) {
        shapes.emplace(tensor.dtype + tensor.device + tensor.placement, tensor.shape);
        are_alike &= without_shape(tensor) == without_shape(largest);
        for (std::size_t i = 0; are_alike && i < tensor.shape.size(); ++i) {
            if (tensor.shape[i] != largest.shape[i]) varying.insert(i);
        }
    }
    // The tensors of a ragged batch are one thing to their user. A model's are not.
    const bool is_ragged = are_alike && largest.placement.empty() && largest.name.empty() &&
                           (varying.size() < largest.shape.size() || varying.size() == 1);
    for (const std::size_t i : is_ragged ? varying : std::set<std::size_t>{}) largest.shape[i] = -1;
    tally.shapes = is_ragged ? 1 : shapes.size();
    tally.tensor = std::move(largest);
}

}  // namespace stepleak::analyzer
