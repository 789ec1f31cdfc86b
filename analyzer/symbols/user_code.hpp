// Tells the user's code from libraries, without symbols.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "base/text.hpp"
#include "records/process.hpp"

namespace stepleak::analyzer {

bool is_user_file(const ProcessInfo& info, std::string_view python_file);
bool is_user_module(const ProcessInfo& info, std::string_view library_path);

// Made by torch.compile, dataclasses and the like, and so nobody's to edit.
bool is_generated_file(std::string_view python_file);

// "torch" for any file of that installed package. Empty for the user's files and the standard library.
std::string package_of(const ProcessInfo& info, std::string_view file);

// Relative to the library's root or to the job's directory, where it lies in one.
std::string short_file_name(const ProcessInfo& info, std::string_view file);

// Answers for many stacks of one process, each in constant time once its callers are known.
class UserLines {
public:
    explicit UserLines(const Process& process) : process_(process) {}

    // The innermost frame of the user's Python code, else of any Python code, else of the user's native code,
    // else the innermost. Frames of one Python line give the same id. 0 for the untraced site.
    FrameId line(StackId stack) { return facts(stack).line; }

    bool is_in_import(StackId stack) { return facts(stack).is_in_import; }

private:
    struct Facts {
        FrameId line = 0;
        int preference = 0;
        bool is_in_import = false;
        bool is_origin = false;  // They are those of the thread that started this one.
    };

    Facts facts(StackId stack);
    Facts frame_facts(FrameId id);

    const Process& process_;
    IdMap<Facts> stacks_;
    std::unordered_map<FrameId, Facts> frames_;
    std::unordered_map<std::string, FrameId> lines_;
};

}  // namespace stepleak::analyzer
