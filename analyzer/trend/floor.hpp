#pragma once

#include <vector>

#include "trend/series.hpp"

namespace stepleak::analyzer {

// The floor of a series at a position is the lowest value from there on: what was live then and never went
// away. It only rises. Whatever lies above it was transient.
class Floor {
public:
    struct Rise {
        double position = 0;
        double gain = 0;
    };

    // A stay above the floor, such as one tooth of a saw.
    struct Excursion {
        double duration = 0;
        double height = 0;
    };

    // The series is not empty.
    Floor(const Series& series, Measure measure);

    [[nodiscard]] double start() const { return start_; }
    [[nodiscard]] double end() const { return end_; }
    [[nodiscard]] double at(double position) const;

    // Near the end the floor cannot tell a leak from an excursion that has not ended yet. It is trusted up to
    // where every excursion so far would be too short or too low to explain what follows.
    [[nodiscard]] double trusted_end() const { return trusted_end_; }

    // Up to trusted_end().
    [[nodiscard]] const std::vector<Rise>& rises() const { return rises_; }

    // Only those that no other exceeds in both duration and height.
    [[nodiscard]] const std::vector<Excursion>& excursions() const { return excursions_; }

    // The height of the highest excursion.
    [[nodiscard]] double swing() const;

private:
    struct Level {
        double position = 0;
        double value = 0;
    };

    void find_trusted_end();

    double start_ = 0;
    double end_ = 0;
    double trusted_end_ = 0;
    std::vector<Level> levels_;
    std::vector<Rise> rises_;
    std::vector<Excursion> excursions_;
};

}  // namespace stepleak::analyzer
