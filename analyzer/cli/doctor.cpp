#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>

#include "base/quantity.hpp"
#include "cli/command.hpp"
#include "cli/doctor/machine.hpp"
#include "cli/doctor/program.hpp"
#include "cli/doctor/recording.hpp"
#include "cli/output.hpp"
#include "cli/shim_path.hpp"

namespace stepleak::analyzer {
namespace {

using Seconds = std::chrono::duration<double>;

constexpr Seconds time_to_start{10};

// Tries the shim on this very program. Gives the value of LD_PRELOAD for a job, or nothing.
std::string examine_shim(Diagnosis& diagnosis) {
    try {
        const std::string shim = find_shim();
        std::string preload = preload_list(preloadable(shim));
        const Scratch scratch;
        const std::string self = std::filesystem::read_symlink("/proc/self/exe");
        const TestRun run = test_run({self, "--version"}, preload, scratch, time_to_start);
        if (run.status != 0 || run.members().empty())
            throw Error(fmt::format("{} records nothing on this machine; install stepleak again here", shim));
        diagnosis.add(Health::fine, "shim", shim + " loads and records");
        return preload;
    } catch (const Error& error) {
        diagnosis.add(Health::broken, "shim", error.what());
        return "";
    }
}

class DoctorCommand : public Command {
public:
    std::vector<Option> options() override {
        return {
            {"-o,--output", "The folder that the dump would go to (STEPLEAK_DIR)", &folder_, "DIR"},
            {"--time", "Stop the command after this long, or after its first steps", &time_, "SPAN"},
            {"--no-run", "Only look at the command's file", &only_looks_},
        };
    }

    std::vector<std::string>* job() override { return &command_; }

    [[nodiscard]] std::string_view examples() const override {
        return "  stepleak doctor\n"
               "  stepleak doctor -- python train.py\n"
               "  stepleak doctor --time 2min -o /scratch/dump -- ./launch.sh\n\n"
               "The command is really started, and then stopped.\nExits with 3 if there is a problem.";
    }

    int run() override {
        const Seconds limit{parse_seconds(time_)};
        if (folder_.empty()) throw Error("-o needs the name of a folder");
        Diagnosis diagnosis;
        // Before any test run changes our environment.
        if (is_switched_on("STEPLEAK_DISABLE"))
            diagnosis.add(Health::broken, "settings", "STEPLEAK_DISABLE turns all tracking off", "unset it");
        examine_preload(variable("LD_PRELOAD"), diagnosis);
        const std::string preload = examine_shim(diagnosis);
        examine_folder(folder_, diagnosis);

        const bool can_run = !only_looks_ && !preload.empty();
        if (!command_.empty() && examine_command(command_, diagnosis) && can_run) {
            print_message(fmt::format("running {} for up to {:g} s", command_.front(), limit.count()));
            const Scratch scratch;
            examine_recording(test_run(command_, preload, scratch, limit), diagnosis);
        } else if (command_.empty() && can_run && !find_program("python3").empty()) {
            const Scratch scratch;
            examine_default_python(test_run({"python3", "-c", "pass"}, preload, scratch, time_to_start),
                                   diagnosis);
        }
        examine_gpu(diagnosis);

        write_output("", diagnosis.text(terminal_at(STDOUT_FILENO)));
        if (command_.empty()) write_output("", "`stepleak doctor -- COMMAND` also tries your job.\n");
        return diagnosis.problem_count() == 0 ? exit_clean : exit_inconclusive;
    }

private:
    std::vector<std::string> command_;
    std::string folder_ = variable_or("STEPLEAK_DIR", default_dump);
    std::string time_ = "60s";
    bool only_looks_ = false;
};

}  // namespace

std::unique_ptr<Command> make_doctor_command() { return std::make_unique<DoctorCommand>(); }

}  // namespace stepleak::analyzer
