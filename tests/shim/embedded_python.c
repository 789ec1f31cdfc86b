// Runs a script in an interpreter of its own, ends that, and only then starts a loop that leaks.
#include <stdlib.h>
#include <stepleak/stepleak.h>

void Py_Initialize(void);
int PyRun_SimpleString(const char* script);
int Py_FinalizeEx(void);

void* volatile last_kept;

int main(void) {
    for (int life = 0; life < 2; life++) {
        Py_Initialize();
        if (PyRun_SimpleString("import json; print(json.dumps([1]))") != 0 || Py_FinalizeEx() != 0) return 1;
    }
    for (int step = 0; step < 40; step++) {
        last_kept = malloc(20000);
        stepleak_step();
    }
}
