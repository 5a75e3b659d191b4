/* retitled SECONDS ROOM: changes its title as a PostgreSQL backend does, hundreds of times a second.
 * The title is written over the arguments, which ROOM must make long enough. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "spin.h"

static char *title;
static size_t room;

static void set_title(const char *text) { strncpy(title, text, room); }

KEEP void run_select(void) { BURN(500000); }
KEEP void run_update(void) { BURN(500000); }
KEEP void await_client(void) {
    usleep(2000);
    NO_TAIL_CALL();
}

int main(int argc, char **argv) {
    double seconds = atof(argv[1]);
    title = argv[0];
    room = strchr(argv[argc - 1], 0) - title;
    FOR_CPU_SECONDS(seconds) {
        set_title("backend: ann SELECT");
        run_select();
        set_title("backend: ann UPDATE");
        run_update();
        set_title("backend: ann idle");
        await_client();
    }
    return 0;
}
