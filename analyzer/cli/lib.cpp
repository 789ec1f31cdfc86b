#include "cli/command.hpp"
#include "cli/output.hpp"
#include "cli/shim_path.hpp"

namespace stepleak::analyzer {
namespace {

class LibCommand : public Command {
public:
    std::vector<Option> options() override { return {}; }

    [[nodiscard]] std::string_view examples() const override {
        return "  LD_PRELOAD=$(stepleak lib) STEPLEAK_DIR=dump python train.py";
    }

    int run() override {
        write_output("", preloadable(find_shim()) + "\n");
        return exit_clean;
    }
};

}  // namespace

std::unique_ptr<Command> make_lib_command() { return std::make_unique<LibCommand>(); }

}  // namespace stepleak::analyzer
