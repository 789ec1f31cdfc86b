#include <fmt/core.h>

#include <filesystem>

#include "base/progress.hpp"
#include "cli/analysis_options.hpp"
#include "cli/command.hpp"
#include "cli/output.hpp"
#include "output/words.hpp"
#include "records/pack.hpp"
#include "run/dump.hpp"
#include "symbols/symbolizer.hpp"

namespace stepleak::analyzer {
namespace {

namespace fs = std::filesystem;

std::string default_name(const std::string& dump) {
    fs::path path = fs::absolute(dump).lexically_normal();
    if (!path.has_filename()) path = path.parent_path();
    return path.filename().string() + ".steppack";
}

// All of them, since `diff` and `export` may ask for any.
void resolve_native_frames(const Dump& dump) {
    Progress progress("naming frames in file", dump.members().size());
    for (const Member& member : dump.members()) {
        const Process process = dump.load(member);
        for (const auto& [id, frame] : process.frames) {
            if (frame.kind == FrameKind::native) dump.symbolizer().expand(process, id);
        }
        progress.advance();
    }
}

class PackCommand : public Command {
public:
    std::vector<Option> options() override {
        std::vector<Option> options = {
            {"DIR", "The dump", &dump_, "", true},
            {"-o,--output", "Write to this file (default: the dump's name and .steppack)", &output_, "FILE"},
        };
        analysis_.add_selection_to(options);
        return options;
    }

    [[nodiscard]] std::string_view examples() const override {
        return "  stepleak pack dump\n"
               "  stepleak pack dump --ranks 0,5 -o two-ranks.steppack\n"
               "  stepleak report dump.steppack\n\n"
               "Pack on a machine that has the job's libraries.\nThe pack is then readable anywhere.";
    }

    int run() override {
        const Dump dump(dump_, analysis_.selection());
        const Run& run = dump.run();
        if (run.members.empty()) throw dump.lacks_job();

        // A file that cannot be used goes in too, so that the pack is no more conclusive than the dump.
        std::vector<std::string> files = run.unreadable;
        for (const Member& member : run.members) files.push_back(member.info.path);
        if (output_.empty()) output_ = default_name(dump_);
        if (std::error_code ignored;
            fs::equivalent(output_, dump_, ignored) || output_.ends_with(format::file_suffix))
            throw Error(
                fmt::format("-o {} would overwrite a dump, or pass for one; end it in .steppack", output_));

        resolve_native_frames(dump);
        const PackSizes sizes = write_pack(output_, files, dump.pack(), dump.symbolizer().encoded());
        Remarks remarks = run.gaps;
        append(remarks, run.warnings);
        append(remarks, dump.symbolizer().missing());
        print_messages(remarks);
        print_message(fmt::format("wrote {}: {}, {} packed to {}", output_,
                                  count_in_words(files.size(), "file"), size_in_words(sizes.unpacked),
                                  size_in_words(sizes.packed)));
        return exit_clean;
    }

private:
    std::string dump_;
    std::string output_;
    AnalysisOptions analysis_;
};

}  // namespace

std::unique_ptr<Command> make_pack_command() { return std::make_unique<PackCommand>(); }

}  // namespace stepleak::analyzer
