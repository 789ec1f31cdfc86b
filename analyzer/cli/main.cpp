// The command line: each command's options and examples, --help, and what to say about a slip.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <malloc.h>

#include <CLI/CLI.hpp>
#include <algorithm>
#include <exception>
#include <map>
#include <new>

#include "base/spelling.hpp"
#include "cli/commands.hpp"
#include "cli/doctor/diagnosis.hpp"
#include "cli/output.hpp"
#include "output/provenance.hpp"

namespace stepleak::analyzer {
namespace {

// The group of the options that a suggested command repeats.
constexpr const char* repeated = "Analysis";

constexpr Terminal help_page = {.width = 80};
constexpr std::size_t command_column = 13;
constexpr std::size_t option_column = 26;

std::string step_names() {
    std::vector<std::string_view> names;
    for (const format::StepKind& kind : format::built_in_step_kinds) {
        if (can_lead(kind.role)) names.push_back(kind.name);
    }
    return fmt::format("auto, {} or none", fmt::join(names, ", "));
}

// Binds the options to one Arguments. Each option goes to the command that was added last.
class Parser {
public:
    CLI::App app{"stepleak finds what keeps growing in a training job, and who holds it.", "stepleak"};
    Arguments given;
    std::map<std::string, int (*)(const Arguments&)> actions;

    Parser() {
        app.set_version_flag("--version", fmt::format("stepleak {}", own_version()));
        app.require_subcommand(0, 1);
        app.footer(R"(  stepleak run -o dump -- python train.py
  stepleak report dump
  stepleak check dump --max-growth 4KiB/step

`stepleak COMMAND --help` describes a command.)");
        add_run();
        add_reports();
        add_views();
        add_live_views();
        add_tools();
    }

private:
    void add_run() {
        command("run", run_command, "Track a command and everything that it starts", R"(
  stepleak run -o dump -- python train.py
  stepleak run --check -- torchrun --nproc-per-node 8 train.py)");
        takes_job("The dump's folder (STEPLEAK_DIR)");
        flag("--exact", given.exact, "Give every block a stack, at a higher cost (STEPLEAK_EXACT=1)");
        option("--cuda", "NAME", given.cuda, "How CUDA is watched: hooks or cupti (STEPLEAK_CUDA)",
               variable_or("STEPLEAK_CUDA", ""));
        option("--max-size", "SIZE", given.max_size,
               "Thin out a process's file at this size (STEPLEAK_MAX_SIZE)",
               variable_or("STEPLEAK_MAX_SIZE", ""));
        flag("--check", given.check,
             "If the job succeeds, end with the status of `check` (STEPLEAK_CHECK=1)");
        flag("-q,--quiet", given.quiet, "Print no summary (STEPLEAK_QUIET=1)");
        takes_policy();

        command("attach", attach_command, "Track a job that is already running, then let it go", R"(
  stepleak attach 4242
  stepleak attach $(pgrep -of torchrun) -o dump --duration 5min

It takes the processes below that one too. Ctrl-C lets go and prints the report.
Exits with 2 if it cannot attach.)");
        option("PID", "", given.pid, "The job's process, or its launcher")->required();
        option("-o,--output", "DIR", given.folder, "The dump's folder (STEPLEAK_DIR)",
               variable_or("STEPLEAK_DIR", "stepleak-dump"));
        option("--duration", "SPAN", given.duration, "Let go after this long");
        flag("--exact", given.exact, "Give every block a stack, at a higher cost");
        option("--max-size", "SIZE", given.max_size,
               "Thin out a process's file at this size (STEPLEAK_MAX_SIZE)",
               variable_or("STEPLEAK_MAX_SIZE", ""));
        flag("-q,--quiet", given.quiet, "Print neither progress nor the report");
        takes_policy();
    }

    void add_reports() {
        command("report", report_command, "Say what grows, and who holds it", R"(
  stepleak report dump
  stepleak report dump -o report.html
  stepleak report dump --format json)");
        takes_dump();
        prints_report();

        command("check", check_command, "Report, and exit with the verdict, for CI", R"(
  stepleak check dump
  stepleak check dump --max-growth 1KiB/step --max-growth 1MB/trial
  stepleak check dump --ranks 0-7 --format json

Exits with 0 if clean, 1 for a leak, 2 for wrong usage or an unreadable dump,
3 if inconclusive.)");
        takes_dump();
        prints_report();
    }

    void add_views() {
        command("diff", diff_command, "Show the net change between two moments", R"(
  stepleak diff dump step:10 step:60
  stepleak diff dump trial:2 trial:3 --ranks 0
  stepleak diff dump mark:loaded end --format json)");
        takes_dump();
        option("FROM", "", given.from, "step:10, trial:2, mark:NAME, time:1.5, start or end")->required();
        option("TO", "", given.to, "The same")->required();
        prints("text or json", "List every line");
        takes_selection();

        command("why", why_command, "Show the full stacks and holder paths of a finding or a type", R"(
  stepleak why dump 1
  stepleak why dump 7c1e90ab
  stepleak why dump DTensorSpec
  stepleak why dump Module Tensor --since trial:2 --format json)");
        takes_dump();
        list("FINDING|TYPE", "", given.subjects,
             "A finding's id or number, or names of types. With neither, the largest types are listed");
        prints("text or json", "Show every frame of a stack, with none folded");
        option("--pid", "PID", given.pid, "For types: only this process");
        option("--at", "MOMENT", given.at, "For types: use the last object graph up to this moment");
        option("--since", "MOMENT", given.since, "For types: only objects allocated after this moment");
        takes_policy();

        command("peak", peak_command, "Say what the peak is made of, or why memory ran out", R"(
  stepleak peak dump
  stepleak peak dump --ranks 3 --top 20
  stepleak peak dump --all --format json)");
        takes_dump();
        prints("text or json", "Show every process, not only the one that ran out or the largest");
        option("--top", "N", given.top, "How many lines to list for each domain and part", "5");
        takes_selection();

        command("compare", compare_command,
                "Say how the peaks of two runs differ, and exit with that, for CI", R"(
  stepleak compare main-dump dump
  stepleak compare main.steppack dump --max-increase 200MB -o comment.md

Exits with 0 unless a peak rose by too much, 1 if one did, 2 for wrong usage
or an unreadable dump, 3 if a run cannot show its peak.)");
        option("BASE", "", given.base, "The dump to compare with")->required();
        option("NEW", "", given.dump, "The dump to judge")->required();
        prints(fmt::to_string(fmt::join(ComparisonFormat::names(), ", ")), "List every change");
        option("--max-increase", "AMOUNT", given.max_increase,
               "A size, or a share, which allows at least 16 MiB", "5%");
        takes_selection();
    }

    void add_live_views() {
        command("watch", watch_command, "Follow a running job", R"(
  stepleak watch dump
  stepleak watch dump --ranks 0 --interval 1min >> memory.log
  stepleak watch dump --metrics /var/lib/node_exporter/train.prom

It ends with a summary when the job does. Ctrl-C ends only the watching.)");
        takes_dump("The dump of a running job");
        option("-n,--interval", "SPAN", given.interval, "The least time between two looks", "2s");
        option("--metrics", "FILE", given.metrics, "Keep this file current, in Prometheus's text format");
        flag("--once", given.once, "Look once, and end");
        takes_policy();

        command("snapshot", snapshot_command, "Ask a running job for a snapshot with holders", R"(
  stepleak snapshot dump
  stepleak snapshot dump --timeout 5min --format html -o now.html

Each process pauses while its objects are walked.
Exits with 3 if one does not answer.)");
        takes_dump("The dump of a running job");
        option("--timeout", "SPAN", given.timeout, "How long to wait for the job's answer", "30s");
        prints_report();
    }

    void add_tools() {
        command("export", export_command, "Write a dump as pprof, Perfetto, folded stacks or CSV", R"(
  stepleak export dump --format pprof --from step:10 -o growth.pb.gz
  stepleak export dump --format perfetto -o job.pftrace
  stepleak export dump --format folded | flamegraph.pl > live.svg
  stepleak export dump --format csv --ranks 0

pprof and folded have bytes by stack, perfetto and csv bytes over time.)");
        takes_dump();
        writes(fmt::format("{} (default: by the suffix of -o)", fmt::join(ExportFormat::names(), ", ")));
        option("--from", "MOMENT", given.from,
               "By stack: only the growth since step:10, trial:2, mark:NAME, ...");
        option("--to", "MOMENT", given.to, "By stack: what is live then (default: the last step)");
        takes_selection();

        command("lib", lib_command, "Print the path of the library to put in LD_PRELOAD", R"(
  LD_PRELOAD=$(stepleak lib) STEPLEAK_DIR=dump python train.py)");

        command("pack", pack_command, "Put a dump and its symbols into one file", R"(
  stepleak pack dump
  stepleak pack dump --ranks 0,5 -o two-ranks.steppack
  stepleak report dump.steppack

Pack on a machine that has the job's libraries.
The pack is then readable anywhere.)");
        takes_dump();
        option("-o,--output", "FILE", given.output,
               "Write to this file (default: the dump's name and .steppack)");
        takes_selection();

        command("doctor", doctor_command, "Say what can and cannot be tracked here, and the remedy", R"(
  stepleak doctor
  stepleak doctor -- python train.py
  stepleak doctor --time 2min -o /scratch/dump -- ./launch.sh

The command is really started, and then stopped.
Exits with 3 if there is a problem.)");
        takes_job("The folder that the dump would go to (STEPLEAK_DIR)");
        option("--time", "SPAN", given.time, "Stop the command after this long, or after its first steps",
               "60s");
        flag("--no-run", given.no_run, "Only look at the command's file");
    }

    void takes_job(const char* folder_help) {
        last_->prefix_command();
        option("-o,--output", "DIR", given.folder, folder_help, variable_or("STEPLEAK_DIR", "stepleak-dump"));
    }

    void takes_dump(const char* help = "The dump") { option("DIR", "", given.dump, help)->required(); }

    void writes(const std::string& format_help) {
        option("-f,--format", "NAME", given.format, format_help);
        option("-o,--output", "FILE", given.output, "Write to this file");
    }

    void prints(const std::string& formats, const char* all_help) {
        writes(formats + " (default: by the suffix of -o, else text)");
        flag("--all", given.everything, all_help);
    }

    void prints_report() {
        prints(fmt::to_string(fmt::join(ReportFormat::names(), ", ")), "Show every finding in full");
        takes_policy();
    }

    void takes_policy() {
        last_->option_defaults()->group(repeated);
        list("--max-growth", "RATE", given.max_growth,
             "Once per unit (default: 4KiB/step, 128KiB/trial, 64KiB/second)");
        list("--max-unexplained", "RATE", given.max_unexplained,
             "Limit for growth beyond the live blocks, such as 1MB/step");
        list("--warm-up", "SPAN", given.warm_up, "Leave out the start, such as 50steps, 1trial or 30s");
        option("--config", "FILE", given.config,
               "Limits and suppressions (STEPLEAK_CONFIG; default: the nearest stepleak.toml)");
        option("--baseline", "FILE", given.baseline,
               "An earlier JSON report: only new or worse findings gate");
        takes_selection();
    }

    void takes_selection() {
        last_->option_defaults()->group(repeated);
        option("--ranks", "LIST", given.ranks, "Look at these ranks only, such as 0,4-7");
        option("--run", "NAME", given.run, "Which run of a reused folder (default: the latest)");
        option("--steps", "KIND", given.steps, "What a step is: " + step_names());
        option("--trials", "KIND", given.trials,
               "What starts a trial: auto, explicit, construction, mark:NAME or none");
        list("--symbols", "DIR", given.symbols, "A folder with copies of the job's libraries; may repeat");
    }

    // The examples start with a line break.
    void command(const char* name, int (*action)(const Arguments&), const char* summary,
                 const char* examples) {
        last_ = app.add_subcommand(name, summary)->footer(examples + 1)->allow_extras();
        actions[name] = action;
    }

    CLI::Option* option(const char* names, const char* value_name, std::string& target,
                        const std::string& help, const std::string& by_default = "") {
        target = by_default;
        return last_->add_option(names, target, help)->type_name(value_name)->default_str(by_default);
    }

    // An option takes one value each time that it is given, and a positional argument all that follow.
    void list(const char* names, const char* value_name, std::vector<std::string>& target, const char* help) {
        last_->add_option(names, target, help)->type_name(value_name)->allow_extra_args(names[0] != '-');
    }

    void flag(const char* names, bool& target, const std::string& help) {
        last_->add_flag(names, target, help);
    }

    CLI::App* last_ = nullptr;
};

void put_row(Screen& screen, std::string_view name, std::string_view text, std::size_t column) {
    screen.put(fmt::format("  {:<{}}  ", name, column - 4)).line(text, Style::plain, column);
}

// CLI11's own help does not wrap its lines.
std::string overview_help(const CLI::App& app) {
    Screen screen(help_page);
    screen.line(app.get_description()).end_line();
    screen.line("Usage: stepleak [-h | --help | --version] COMMAND ...").end_line().line("Subcommands:");
    for (const CLI::App* command : app.get_subcommands({}))
        put_row(screen, command->get_name(), command->get_description(), command_column);
    return fmt::format("{}\nExamples:\n{}\n", screen.text(), app.get_footer());
}

std::string command_help(const CLI::App& command) {
    std::string usage = fmt::format("Usage: stepleak {} [OPTIONS]", command.get_name());
    Screen rows(help_page);
    for (const CLI::Option* option : command.get_options()) {
        if (option == command.get_help_ptr()) continue;
        std::string names = option->get_name();
        std::string help = option->get_description();
        if (option->get_positional()) usage += option->get_required() ? ' ' + names : " [" + names + ']';
        if (!option->get_snames().empty())
            names = fmt::format("-{}, {}", option->get_snames().front(), names);
        if (!option->get_type_name().empty()) names += ' ' + option->get_type_name();
        if (!option->get_default_str().empty())
            help += fmt::format(" (default: {})", option->get_default_str());
        put_row(rows, names, help, option_column);
    }
    put_row(rows, "-h, --help", "Print this help", option_column);
    return fmt::format("{}\n\n{}{}\n\n{}\nExamples:\n{}\n", command.get_description(), usage,
                       command.get_prefix_command() ? " -- COMMAND..." : "", rows.text(),
                       command.get_footer());
}

// `words` is the whole command line, which may be a job without `run`.
Error unknown_command(std::span<const std::string> words, const Parser& parser) {
    const std::string& first = words.front();
    const bool is_script = first.ends_with(".py");
    if (!is_script && first != "--" && find_program(first).empty()) {
        std::vector<std::string_view> names;
        for (const CLI::App* command : parser.app.get_subcommands({}))
            names.emplace_back(command->get_name());
        return Error{fmt::format("unknown command '{}'; {}", first,
                                 closest_word(first, names).empty() ? "`stepleak --help` lists the commands"
                                                                    : suggestion(first, names))};
    }
    std::string job = is_script ? " python" : "";
    for (const std::string& word : words.subspan(first == "--" ? 1 : 0)) job += ' ' + shell_word(word);
    return Error{fmt::format("unknown command '{}'; to track a job, write `stepleak run --{}`", first, job)};
}

Error wrong_usage(std::string_view complaint, const CLI::App& command) {
    const std::string examples = command.get_footer();
    return Error{fmt::format("{}; an example is `{}`, and --help has more", complaint,
                             split_at(examples, "\n").front().substr(2))};
}

// For the first word that the command has no use for.
Error unexpected_word(std::string_view word, const CLI::App& command) {
    if (!word.starts_with('-'))
        return wrong_usage(fmt::format("'{}' is one argument too many", word), command);
    // Without their dashes, which would make all names look alike.
    std::vector<std::string_view> names;
    for (const CLI::Option* option : command.get_options())
        names.insert(names.end(), option->get_lnames().begin(), option->get_lnames().end());
    std::string_view name = word.substr(0, word.find('='));
    name.remove_prefix(std::min(name.find_first_not_of('-'), name.size()));

    std::string remedy =
        command.get_prefix_command() ? "the job's command goes after --" : "--help lists the options";
    if (std::ranges::count(names, "format") > 0 && std::ranges::count(ReportFormat::names(), name) > 0) {
        remedy = fmt::format("did you mean --format {}?", name);
    } else if (const std::string_view closest = closest_word(name, names); !closest.empty()) {
        remedy = fmt::format("did you mean --{}?", closest);
    }
    return Error{fmt::format("unknown option {}; {}", word, remedy)};
}

std::string options_to_repeat(const CLI::App& command) {
    std::string text;
    for (const CLI::Option* option : command.get_options()) {
        for (const std::string& value : option->results()) {
            if (option->get_group() == repeated && !value.empty())
                text += fmt::format(" {} {}", option->get_name(), shell_word(value));
        }
    }
    return text;
}

int parse_and_run(std::vector<std::string> words) {
    Parser parser;
    if (words.empty()) {
        std::cerr << overview_help(parser.app);
        return exit_usage;
    }
    if (words.front() == "help") {
        words.erase(words.begin());
        words.insert(words.begin() + (words.empty() ? 0 : 1), "--help");
    }
    const std::string& name = words.front();
    const CLI::App* command = parser.actions.contains(name) ? parser.app.get_subcommand(name) : nullptr;
    if (command == nullptr && (!name.starts_with('-') || name == "--")) throw unknown_command(words, parser);

    // The job starts after `--`, or at the first word that is not ours. The parser must not see its options.
    const bool takes_job = command != nullptr && command->get_prefix_command();
    const auto dashes = takes_job ? std::ranges::find(words, "--") : words.end();
    try {
        parser.app.parse(std::vector(std::make_reverse_iterator(dashes), words.rend()));
    } catch (const CLI::CallForHelp&) {
        write_output("", command != nullptr ? command_help(*command) : overview_help(parser.app));
        return exit_clean;
    } catch (const CLI::ParseError& error) {
        if (error.get_exit_code() == 0) return parser.app.exit(error);
        if (command != nullptr) throw wrong_usage(error.what(), *command);
    }
    if (command == nullptr)
        throw Error("the command comes first, and then its options; `stepleak --help` lists the commands");

    std::vector<std::string> rest = parser.app.remaining(true);
    if (!takes_job) std::erase(rest, "--");
    if (!rest.empty() && (!takes_job || rest.front().starts_with('-')))
        throw unexpected_word(rest.front(), *command);
    const bool dashes_are_ours = rest.empty() && dashes != words.end();
    rest.insert(rest.end(), dashes + (dashes_are_ours ? 1 : 0), words.end());
    parser.given.job = std::move(rest);
    parser.given.to_repeat = options_to_repeat(*command);
    return parser.actions.at(name)(parser.given);
}

}  // namespace
}  // namespace stepleak::analyzer

int main(int argc, char** argv) {
    using namespace stepleak::analyzer;
    // Each process that is judged takes the memory of the last, which need not go back to the kernel between.
    ::mallopt(M_TRIM_THRESHOLD, 64 << 20);  // NOLINT(concurrency-mt-unsafe)
    ::mallopt(M_MMAP_THRESHOLD, 4 << 20);   // NOLINT(concurrency-mt-unsafe)
    try {
        return parse_and_run({argv + std::min(argc, 1), argv + argc});
    } catch (const std::bad_alloc&) {
        print_message(
            "out of memory; analyze fewer processes with --ranks, or record with a smaller --max-size");
    } catch (const std::exception& error) {
        print_message(error_message(error));
    }
    return exit_usage;
}
