// XLA's plug-in, as far as the shim uses it: a table of functions whose one argument is a struct of words.
// A buffer is its size and whether it is deleted. An executable is the size of its two results, and it uses
// up its first argument.
#include <stdint.h>
#include <stdlib.h>

int cuMemAlloc_v2(uint64_t* address, size_t size);

typedef uintptr_t Word;
typedef Word (*Function)(Word*);

static Word in_use;

static Word make(Word size) {
    Word* buffer = calloc(2, sizeof(Word));
    buffer[0] = size;
    in_use += size + 1024;  // The unsplit end of its chunk.
    return (Word)buffer;
}

static Word delete_buffer(Word* arguments) {
    Word* buffer = (Word*)arguments[2];
    in_use -= buffer[1] ? 0 : buffer[0] + 1024;
    buffer[1] = 1;
    return 0;
}

static Word destroy_buffer(Word* arguments) {
    delete_buffer(arguments);
    free((void*)arguments[2]);
    return 0;
}

static Word execute(Word* arguments) {
    Word donation[] = {0, 0, (*(Word**)arguments[4])[0]};
    delete_buffer(donation);
    for (int result = 0; result < 2; ++result) (*(Word**)arguments[7])[result] = make(arguments[2]);
    return 0;
}

static Word create_client(Word* arguments) { return cuMemAlloc_v2(&arguments[3], arguments[2]) != 0; }
static Word from_host(Word* arguments) { return (arguments[14] = make(arguments[2])) == 0; }
static Word give(Word* arguments, Word result) { return (arguments[3] = result) != result; }
static Word give_one(Word* arguments) { return give(arguments, 1); }
static Word give_two(Word* arguments) { return give(arguments, 2); }
static Word give_use(Word* arguments) { return give(arguments, in_use); }
static Word give_size(Word* arguments) { return give(arguments, ((Word*)arguments[2])[0]); }
static Word give_deleted(Word* arguments) { return give(arguments, ((Word*)arguments[2])[1]); }

static Word give_kind(Word* arguments) {
    arguments[4] = 6;
    return give(arguments, (Word) "device");
}

static Function table[100] = {
    [15] = create_client, [27] = from_host, [36] = give_one, [39] = give_use,      [41] = give_kind,
    [45] = give_one,      [49] = give_two,  [56] = give_one, [60] = execute,       [63] = destroy_buffer,
    [69] = give_size,     [70] = give_one,  [71] = give_one, [72] = delete_buffer, [73] = give_deleted,
};

void* GetPjrtApi(void) {
    *(Word*)table = sizeof table;
    return table;
}
