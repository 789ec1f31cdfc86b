// Takes references to Python objects, and gives some of them back.
#include <stdlib.h>

void Py_IncRef(void* object);
void Py_DecRef(void* object);

void lose(void* object) {
    void* volatile scratch = malloc(100);
    Py_IncRef(object);
    free(scratch);
}

static void* held;

void hold(void* object) { Py_IncRef(held = object); }

void release(void) {
    Py_DecRef(held);
    held = NULL;
}
