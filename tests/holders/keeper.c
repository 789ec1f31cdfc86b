// Owns Python objects where the collector cannot see them.
#include <stdlib.h>

void Py_IncRef(void* object);

struct Link {
    struct Link* next;
    void* object;
};

struct Link* links;

void keep(void* object) {
    struct Link* link = malloc(sizeof *link);
    Py_IncRef(object);
    *link = (struct Link){links, object};
    links = link;
}

// Only remembers it.
void* last_seen;

void see(void* block) { last_seen = block; }

void* make(size_t size) { return malloc(size); }
