// A chain of native blocks, and records. Like a struct with padding, a record may keep an address that it
// does not own.
#include <stdlib.h>

struct Link {
    struct Link* next;
    char data[10000];
};

struct Record {
    void* leftover;
    char data[6000];
};

struct Link* push(struct Link* next) {
    struct Link* link = calloc(1, sizeof *link);
    link->next = next;
    return link;
}

struct Record* record(void* leftover) {
    struct Record* made = calloc(1, sizeof *made);
    made->leftover = leftover;
    return made;
}
