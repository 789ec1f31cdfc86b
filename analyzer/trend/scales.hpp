// Reads the sites of one process by step, by trial or by second, and chooses the unit for their growth.
#pragma once

#include <map>
#include <optional>

#include "trend/series.hpp"
#include "trend/trend.hpp"

namespace stepleak::analyzer {

class Scales {
public:
    struct Reading {
        Unit unit = Unit::step;
        Trend trend;
    };

    Scales(const Process& process, const Timeline& timeline, std::map<Unit, double> warm_up);

    // Null where the process has too few points to look at.
    [[nodiscard]] const Sampler* sampler(Unit unit) const;

    // Whether the unit also has enough points for a verdict.
    [[nodiscard]] bool suffices(Unit unit) const;

    // Growth per step, or per trial if that is how it arrives.
    [[nodiscard]] std::optional<Reading> by_steps_or_trials(const Sites& sites) const;

    [[nodiscard]] std::optional<Reading> by_time(const Sites& sites) const;

private:
    void add_steps(double warm_up);
    void add_trials(double warm_up);
    void add_time(double warm_up);
    [[nodiscard]] std::optional<Trend> by_trials(const Sites& sites) const;
    [[nodiscard]] bool arrives_step_by_step(const Series& by_step) const;

    const Process& process_;
    const Timeline& timeline_;
    std::map<Unit, Sampler> samplers_;
    bool has_enough_steps_ = false;
    std::optional<Sampler> trial_starts_;
};

}  // namespace stepleak::analyzer
