// The two types of cupy.cuda.memory that the shim follows, made in the order in which CuPy's pool makes them.
// It declares what it needs of Python's stable ABI.
#include <stddef.h>

typedef struct {
    long header[2];
    long ptr;
    long size;
} Memory;
typedef struct {
    const char* name;
    int type;
    long offset;
    int flags;
    const char* text;
} Member;
typedef struct {
    int number;
    void* value;
} Slot;
typedef struct {
    const char* name;
    int size;
    int item_size;
    unsigned flags;
    Slot* slots;
} Specification;
enum { long_member = 2, allocate_slot = 47, deallocate_slot = 52, members_slot = 72 };

void* PyType_FromSpec(Specification* specification);
void* PyType_GetSlot(void* type, int slot);
void PyObject_Free(void* object);
void Py_DecRef(void* object);

void* make_type(const char* name) {
    static Member members[] = {{"ptr", long_member, offsetof(Memory, ptr), 0, NULL},
                               {"size", long_member, offsetof(Memory, size), 0, NULL},
                               {NULL, 0, 0, 0, NULL}};
    Slot slots[] = {{members_slot, members}, {deallocate_slot, PyObject_Free}, {0, NULL}};
    return PyType_FromSpec(&(Specification){name, sizeof(Memory), 0, 0, slots});
}

static void* instance_of(void* type) {
    void* (*allocate)(void*, long) = PyType_GetSlot(type, allocate_slot);
    return allocate(type, 0);
}

void* make_block(void* memory_type, void* pointer_type, long ptr, long size) {
    Memory* memory = instance_of(memory_type);
    memory->ptr = ptr;
    memory->size = size;
    Py_DecRef(instance_of(pointer_type));
    return memory;
}
