// Seeded series of live bytes and blocks, shaped like those of real jobs.
#pragma once

#include <cmath>
#include <cstdint>
#include <deque>
#include <functional>
#include <random>

#include "trend/series.hpp"

namespace stepleak::analyzer::testing {

// The standard's distributions differ between libraries, and its engines do not.
class Dice {
public:
    explicit Dice(std::uint64_t seed) : engine_(seed) {}

    double uniform(double low, double high) {
        return low + (high - low) * std::ldexp(static_cast<double>(engine_() >> 11), -53);
    }
    int between(double low, double high) { return static_cast<int>(uniform(low, high + 1)); }
    double any_magnitude(double low, double high) {
        return std::round(std::exp(uniform(std::log(low), std::log(high))));
    }
    bool chance(double probability) { return uniform(0, 1) < probability; }

private:
    std::mt19937_64 engine_;
};

// The live blocks of one site, oldest first.
class Blocks {
public:
    void add(double size) {
        sizes_.push_back(std::round(size));
        bytes_ += sizes_.back();
    }

    void keep_newest(std::size_t count) {
        for (; sizes_.size() > count; sizes_.pop_front()) bytes_ -= sizes_.front();
    }

    void replace(double size) {
        keep_newest(0);
        add(size);
    }

    [[nodiscard]] double bytes() const { return bytes_; }
    [[nodiscard]] double count() const { return static_cast<double>(sizes_.size()); }

private:
    std::deque<double> sizes_;
    double bytes_ = 0;
};

// Calls `step` for each of 1 to `steps` with two sets of blocks, and samples their sum after each.
inline Series simulate(int steps, const std::function<void(int, Blocks&, Blocks&)>& step) {
    Series series;
    Blocks first;
    Blocks second;
    for (int number = 1; number <= steps; ++number) {
        step(number, first, second);
        series.push_back(
            {static_cast<double>(number), first.bytes() + second.bytes(), first.count() + second.count()});
    }
    return series;
}

// As at a dump's size cap: the older a part of the run, the fewer samples it keeps.
inline Series thinned(const Series& series) {
    Series kept;
    for (std::size_t index = 0; index < series.size(); ++index) {
        const std::size_t spacing = std::size_t{1} << (4 * (series.size() - 1 - index) / series.size());
        if (index % spacing == 0) kept.push_back(series[index]);
    }
    return kept;
}

}  // namespace stepleak::analyzer::testing
