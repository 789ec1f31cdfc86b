#include "cli/doctor/diagnosis.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "output/screen.hpp"
#include "output/words.hpp"

namespace stepleak::analyzer {

void Diagnosis::add(Health health, std::string topic, std::string text, std::string remedy) {
    Observation observation{health, std::move(topic), std::move(text), std::move(remedy)};
    if (std::ranges::count(observations_, observation) == 0) observations_.push_back(std::move(observation));
}

std::size_t Diagnosis::problem_count() const {
    return std::ranges::count(observations_, Health::broken, &Observation::health);
}

std::string Diagnosis::text(Terminal terminal) const {
    using Style = Screen::Style;
    constexpr std::array labels = {std::pair{"ok", Style::green}, std::pair{"note", Style::yellow},
                                   std::pair{"PROBLEM", Style::red}};
    constexpr std::size_t indent = 19;
    Screen screen(terminal);
    for (const Observation& observation : observations_) {
        const auto [label, style] = labels.at(static_cast<std::size_t>(observation.health));
        screen.put(fmt::format("{:<9}", label), style)
            .put(fmt::format("{:<10}", observation.topic), Style::bold);
        screen.put(observation.text, Style::plain, indent).end_line();
        if (observation.remedy.empty()) continue;
        screen.put(fmt::format("{:<9}{:<10}", "", "remedy"), Style::dim);
        screen.put(observation.remedy, Style::plain, indent).end_line();
    }
    const std::size_t count = problem_count();
    screen.end_line().put(count == 0 ? "No problem found." : count_in_words(count, "problem") + " found.",
                          Style::bold);
    return screen.end_line().text();
}

}  // namespace stepleak::analyzer
