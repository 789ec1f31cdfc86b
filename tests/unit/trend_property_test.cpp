// Each kind of series is drawn many times, with lengths, sizes and periods at random. Where chance alone can
// make a healthy series look like a leak, or the reverse, the kind states how often that may happen.
#include <algorithm>
#include <set>
#include <string>
#include <vector>

#include "catch.hpp"
#include "series_maker.hpp"
#include "trend/trend.hpp"

namespace stepleak::analyzer::testing {
namespace {

constexpr int draws = 300;

struct Draw {
    Dice dice;
    int steps = static_cast<int>(dice.any_magnitude(60, 1000));
    double size = dice.any_magnitude(64, 1e7);
    double rate = 0;  // The true growth per step, which a leaking kind sets.

    double ragged() { return size * dice.uniform(0.1, 1.9); }
    int part(double low, double high) { return std::max(1, dice.between(low * steps, high * steps)); }
};

struct Kind {
    std::string name;
    int allowed_errors;
    Series (*make)(Draw&);
};

Series warm_up(Draw& d) {
    const int end = d.part(0.02, 0.8);
    const int period = d.dice.between(1, std::max(1, end / 8));
    return simulate(d.steps, [&](int step, Blocks& state, Blocks&) {
        if (step <= end && step % period == 0) state.add(d.ragged());
    });
}

Series ring_buffer(Draw& d) {
    const auto capacity = static_cast<std::size_t>(d.part(0.01, 0.9));
    const bool is_ragged = d.dice.chance(0.5);
    return simulate(d.steps, [&](int, Blocks& ring, Blocks&) {
        ring.add(is_ragged ? d.ragged() : d.size);
        ring.keep_newest(capacity);
    });
}

Series filled_cache_with_transients(Draw& d) {
    const int end = d.part(0.1, 0.7);
    return simulate(d.steps, [&](int step, Blocks& cache, Blocks& transient) {
        if (step <= end) cache.add(d.size);
        transient.keep_newest(0);
        for (int left = d.dice.between(0, 3); left > 0; --left) transient.add(d.ragged());
    });
}

Series cache_with_expiry(Draw& d) {
    const auto lifetime = static_cast<std::size_t>(d.part(0.02, 0.5));
    std::vector<std::size_t> added = {0};
    return simulate(d.steps, [&](int, Blocks& cache, Blocks&) {
        const auto arrivals = static_cast<std::size_t>(d.dice.between(0, 6));
        for (std::size_t left = arrivals; left > 0; --left) cache.add(d.size);
        added.push_back(added.back() + arrivals);
        cache.keep_newest(added.back() - added[added.size() - 1 - std::min(lifetime, added.size() - 1)]);
    });
}

Series bounded_queue(Draw& d) {
    const int capacity = d.dice.between(2, 16);
    int length = 0;
    return simulate(d.steps, [&](int, Blocks& queue, Blocks&) {
        length = std::clamp(length + d.dice.between(0, 4) - 2, 0, capacity);
        while (queue.count() < length) queue.add(d.size);
        queue.keep_newest(static_cast<std::size_t>(length));
    });
}

Series cache_of_random_keys(Draw& d) {
    const int keys = d.part(0.03, 0.3);
    std::set<int> seen;
    return simulate(d.steps, [&](int, Blocks& cache, Blocks&) {
        if (seen.insert(d.dice.between(1, keys)).second) cache.add(d.size);
    });
}

Series saw_tooth(Draw& d) {
    const int period = d.part(0.02, 0.6) + 1;
    const int phase = d.dice.chance(0.5) ? 0 : d.dice.between(0, period / 3.0);
    return simulate(d.steps, [&](int step, Blocks& pile, Blocks&) {
        pile.add(d.ragged());
        if ((step + phase) % period == 0) pile.keep_newest(0);
    });
}

Series uneven_saw_tooth(Draw& d) {
    const int period = d.part(0.02, 0.2) + 1;
    int next = period;
    return simulate(d.steps, [&](int step, Blocks& garbage, Blocks&) {
        garbage.add(d.size);
        if (step < next) return;
        garbage.keep_newest(0);
        next += d.dice.between(period * 0.7, period * 1.6);
    });
}

Series ragged_batches(Draw& d) {
    const auto kept = static_cast<std::size_t>(d.dice.between(1, 12));
    return simulate(d.steps, [&](int, Blocks& recent, Blocks&) {
        recent.add(d.size * d.dice.any_magnitude(1, 50));
        recent.keep_newest(kept);
    });
}

Series varying_block_count(Draw& d) {
    return simulate(d.steps, [&](int, Blocks& batch, Blocks&) {
        batch.keep_newest(0);
        for (int left = d.dice.between(1, 30); left > 0; --left) batch.add(d.ragged());
    });
}

Series largest_batch_so_far(Draw& d) {
    return simulate(d.steps, [&](int, Blocks& workspace, Blocks&) {
        workspace.replace(std::max(workspace.bytes(), d.size * d.dice.any_magnitude(10, 1000)));
    });
}

Series one_off_jumps(Draw& d) {
    const std::set<int> jumps = {d.part(0, 1), d.part(0.7, 1)};
    return simulate(d.steps, [&](int step, Blocks& state, Blocks&) {
        for (int left = step == 1 || jumps.contains(step) ? 20 : 0; left > 0; --left) state.add(d.size);
    });
}

Series late_burst(Draw& d) {
    const int start = d.steps - d.dice.between(1, 15);
    return simulate(d.steps, [&](int step, Blocks& outputs, Blocks&) {
        if (step > start) outputs.add(d.size);
    });
}

Series buffer_that_stopped_growing(Draw& d) {
    const double factor = d.dice.chance(0.5) ? 1.125 : 2;
    const int end = d.part(0.1, factor == 2 ? 0.35 : 0.7);
    return simulate(d.steps, [&](int step, Blocks& buffer, Blocks&) {
        const double needed = d.size * std::min(step, end);
        if (needed > buffer.bytes()) buffer.replace(needed * factor);
    });
}

Series every_step(Draw& d) {
    d.steps = static_cast<int>(d.dice.any_magnitude(20, 1000));
    d.rate = d.size;
    const bool is_ragged = d.dice.chance(0.5);
    return simulate(d.steps, [&](int, Blocks& leak, Blocks&) { leak.add(is_ragged ? d.ragged() : d.size); });
}

Series every_nth_step(Draw& d) {
    const int period = d.part(0.01, 0.3);
    d.rate = d.size / period;
    return simulate(d.steps, [&](int step, Blocks& leak, Blocks&) {
        if (step % period == 0) leak.add(d.size);
    });
}

Series random_steps(Draw& d) {
    const double probability = d.dice.uniform(30.0 / d.steps, 0.9);
    d.rate = d.size * probability;
    return simulate(d.steps, [&](int, Blocks& leak, Blocks&) {
        if (d.dice.chance(probability)) leak.add(d.size);
    });
}

Series sizes_of_any_magnitude(Draw& d) {
    d.rate = d.size * 99 / std::log(100);
    return simulate(d.steps,
                    [&](int, Blocks& leak, Blocks&) { leak.add(d.size * d.dice.any_magnitude(1, 100)); });
}

Series after_warm_up(Draw& d) {
    const int end = d.part(0.02, 0.4);
    d.rate = d.size;
    return simulate(d.steps, [&](int step, Blocks& leak, Blocks& state) {
        leak.add(d.size);
        if (step <= end) state.add(20 * d.ragged());
    });
}

Series with_a_one_off_jump(Draw& d) {
    const int jump = d.part(0.1, 1);
    d.rate = d.size;
    return simulate(d.steps, [&](int step, Blocks& leak, Blocks& state) {
        leak.add(d.size);
        if (step == jump) state.add(1e4 * d.size);
    });
}

Series under_transients(Draw& d) {
    const double swing = d.dice.uniform(0, d.steps / 20.0);
    d.rate = d.size;
    return simulate(d.steps, [&](int, Blocks& leak, Blocks& transient) {
        leak.add(d.size);
        transient.replace(swing * d.ragged());
    });
}

Series under_a_saw_tooth(Draw& d) {
    const int period = d.part(0.02, 0.2) + 1;
    d.rate = d.size;
    return simulate(d.steps, [&](int step, Blocks& leak, Blocks& pile) {
        leak.add(d.size);
        pile.add(10 * d.size);
        if (step % period == 0) pile.keep_newest(0);
    });
}

Series growing_by_realloc(Draw& d) {
    const double factor =
        std::vector{1.0, 1.125, 1.5, 2.0}.at(static_cast<std::size_t>(d.dice.between(0, 3)));
    d.rate = d.size;
    return simulate(d.steps, [&](int step, Blocks& buffer, Blocks&) {
        if (d.size * step > buffer.bytes()) buffer.replace(std::max(d.size * step, buffer.bytes() * factor));
    });
}

Series doubling_from_a_large_start(Draw& d) {
    double capacity = d.size * d.part(0.1, 0.24);
    d.rate = d.size;
    return simulate(d.steps, [&](int step, Blocks& buffer, Blocks&) {
        if (d.size * step > capacity) buffer.replace(capacity *= 2);
    });
}

Series late_start(Draw& d) {
    d.steps *= 3;
    const int start = d.part(0.2, 0.87);
    d.rate = d.size;
    return simulate(d.steps, [&](int step, Blocks& leak, Blocks& transient) {
        if (step > start) leak.add(d.size);
        transient.replace(d.ragged());
    });
}

Series freed_at_the_last_step(Draw& d) {
    d.rate = d.size;
    return simulate(d.steps, [&](int step, Blocks& leak, Blocks&) {
        leak.add(d.size);
        if (step == d.steps) leak.keep_newest(0);
    });
}

// Returns the seeds that are judged wrongly.
std::vector<int> misjudged(const Kind& kind, bool thins) {
    std::vector<int> seeds;
    for (int seed = 0; seed < draws; ++seed) {
        Draw draw{Dice(static_cast<std::uint64_t>(seed))};
        draw.steps *= thins ? 8 : 1;
        const Series series = kind.make(draw);
        const auto trend = find_trend_before_cleanup(thins ? thinned(series) : series, Unit::step);
        const double ratio = trend && draw.rate > 0 ? trend->bytes_per_unit / draw.rate : 0;
        if (draw.rate > 0 ? ratio < 0.6 || ratio > 1.5 : trend.has_value()) seeds.push_back(seed);
    }
    return seeds;
}

void check_kinds(const std::vector<Kind>& kinds, bool thins = false) {
    for (const Kind& kind : kinds) {
        const std::vector<int> seeds = misjudged(kind, thins);
        CAPTURE(kind.name, seeds);
        CHECK(static_cast<int>(seeds.size()) <= kind.allowed_errors);
    }
}

}  // namespace

TEST_CASE("bounded memory is not a leak") {
    check_kinds({
        {"warm-up", 0, warm_up},
        {"ring buffer", 0, ring_buffer},
        {"filled cache with transients", 0, filled_cache_with_transients},
        {"cache of random keys", 2, cache_of_random_keys},
        {"cache with expiry", 3, cache_with_expiry},
        {"bounded queue", 0, bounded_queue},
        {"saw-tooth", 0, saw_tooth},
        {"uneven saw-tooth", 0, uneven_saw_tooth},
        {"ragged batches", 0, ragged_batches},
        {"varying block count", 0, varying_block_count},
        {"largest batch so far", 0, largest_batch_so_far},
        {"one-off jumps", 0, one_off_jumps},
        {"late burst", 0, late_burst},
        {"buffer that stopped growing", 0, buffer_that_stopped_growing},
    });
}

TEST_CASE("a leak is found with its rate") {
    check_kinds({
        {"every step", 0, every_step},
        {"every Nth step", 0, every_nth_step},
        {"random steps", 2, random_steps},
        {"sizes of any magnitude", 1, sizes_of_any_magnitude},
        {"after warm-up", 0, after_warm_up},
        {"with a one-off jump", 0, with_a_one_off_jump},
        {"under transients", 0, under_transients},
        {"under a saw-tooth", 0, under_a_saw_tooth},
        {"growing by realloc", 0, growing_by_realloc},
        {"doubling from a large start", 1, doubling_from_a_large_start},
        {"late start", 0, late_start},
        {"freed at the last step", 0, freed_at_the_last_step},
    });
}

TEST_CASE("thinned snapshots give the same answers") {
    check_kinds(
        {
            {"ring buffer", 0, ring_buffer},
            {"saw-tooth", 0, saw_tooth},
            {"ragged batches", 0, ragged_batches},
            {"every Nth step", 0, every_nth_step},
            {"after warm-up", 0, after_warm_up},
            {"growing by realloc", 0, growing_by_realloc},
        },
        true);
}

}  // namespace stepleak::analyzer::testing
