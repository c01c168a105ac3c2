/* Stands in for libFuzzer's main: gives the target each file that is named, once. */
#include <stdio.h>

#include "tests/fuzz/support.h"

int main(int argc, char **argv)
{
    REQUIRE(argc > 1);
    for (int i = 1; i < argc; i++) {
        AUTO_BUF struct buf file = {.max = MIB};
        fprintf(stderr, "%s\n", argv[i]);
        REQUIRE(buf_read_file(&file, argv[i]));
        /* With no room to spare, so that AddressSanitizer sees a read past the end. */
        AUTO_FREE char *input = must_alloc(file.len);
        memcpy(input, buf_text(&file), file.len);
        fuzz((struct span){input, file.len});
    }
    return 0;
}
