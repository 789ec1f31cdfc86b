// Runs a command so that neither it nor whoever started us can tell that we are in between.
#pragma once

#include <map>
#include <string>
#include <vector>

namespace stepleak::analyzer {

struct JobEnd {
    int status = 0;  // 126 or 127, as in a shell, for a command that cannot be started.
    int signal = 0;  // Not 0 if a signal ended it.
    bool started = true;
    int pid = 0;
    int stop_signal = 0;  // The SIGTERM or SIGINT that we got meanwhile.
};

// As exec takes it. It points into the command.
std::vector<char*> argv_of(std::vector<std::string>& command);

// Waits for the job and forwards signals to it. They stay blocked afterwards, so that a late one cannot
// change how we end.
JobEnd run_job(const std::vector<std::string>& command, const std::map<std::string, std::string>& variables);

// Raises the job's signal, or returns its status.
int end_like(const JobEnd& end);

}  // namespace stepleak::analyzer
