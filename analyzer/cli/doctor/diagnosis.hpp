// What `stepleak doctor` finds out, as plain data.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "output/screen.hpp"

namespace stepleak::analyzer {

enum class Health : std::uint8_t {
    fine,
    limited,  // Worth knowing, but a leak can still be found.
    broken,   // Memory goes unrecorded.
};

struct Observation {
    Health health{};
    std::string topic;
    std::string text;
    std::string remedy;

    bool operator==(const Observation&) const = default;
};

// Each thing is said once, however many processes it is true of.
class Diagnosis {
public:
    void add(Health health, std::string topic, std::string text, std::string remedy = "");

    [[nodiscard]] const std::vector<Observation>& observations() const { return observations_; }
    [[nodiscard]] std::size_t problem_count() const;

    [[nodiscard]] std::string text(Terminal terminal) const;

private:
    std::vector<Observation> observations_;
};

}  // namespace stepleak::analyzer
