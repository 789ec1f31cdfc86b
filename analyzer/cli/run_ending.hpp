// What `run` does about the things that outlast its job's first process.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "run/run.hpp"

namespace stepleak::analyzer {

// Lightning's first rank starts the others, and does not wait for them. SIGINT and SIGTERM end the wait.
void wait_for_other_ranks(std::vector<Member> members, bool is_quiet);

// Accelerate appends its environment to a file that DeepSpeed reads at every later launch. This takes the
// variables that we gave the job out of it again.
void withdraw_from_deepspeed_files(const std::vector<Member>& members,
                                   const std::map<std::string, std::string>& variables);

}  // namespace stepleak::analyzer
