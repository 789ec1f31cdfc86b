// The agent: Python code, embedded in the shim, that finds steps, trials and ranks in an unedited job.
// docs/verdict.md gives its rules. Call these functions with the GIL and without the guards. They
// leave no exception set.
#pragma once

namespace stepleak::shim {

// Call once the interpreter has started up.
void start_agent();

// Call before each import. The agent then hooks the libraries that have finished loading.
void notice_import();

// Calls one of those below at any point of a running job, where neither its profiler nor its compiler sees
// that.
void run_agent(void (*work)());

// Starts the agent if need be, and has it find what the job built earlier. False if it must be called again.
bool bring_agent_up_to_date();
void forget_agents_last_recording();
void let_agent_go();

}  // namespace stepleak::shim
