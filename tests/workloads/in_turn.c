/* in_turn ARGUMENT PROGRAM...: runs each program to its end. A shell would map more files. */
#include <sys/wait.h>
#include <unistd.h>

int main(int argc, char **argv) {
    for (int i = 2; i < argc; i++) {
        if (fork() == 0) return execl(argv[i], argv[i], argv[1], (char *)0);
        wait(0);
    }
}
