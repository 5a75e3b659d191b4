/* For LD_PRELOAD: makes the C library fail as on hosts that the tests do not have.
 *
 *   -DFAILING_THREAD='"NAME"'  That thread's clock fails once the file `fail` exists, so Rust panics.
 *   -DNO_IPV6                  The kernel was built without IPv6.
 *   -DNO_BPF_LOOP              The kernel is older than Linux 5.17.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/bpf.h>
#include <stdarg.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define REAL(function) ((typeof(&function))dlsym(RTLD_NEXT, #function))

#ifdef FAILING_THREAD
int clock_gettime(clockid_t clock, struct timespec *time) {
    static __thread int has_failed;
    char name[16];
    prctl(PR_GET_NAME, name);
    if (has_failed || strcmp(name, FAILING_THREAD) || access("fail", F_OK))
        return REAL(clock_gettime)(clock, time);
    has_failed = 1;
    errno = EINVAL;
    return -1;
}
#endif

#ifdef NO_IPV6
int socket(int family, int type, int protocol) {
    if (family != AF_INET6) return REAL(socket)(family, type, protocol);
    errno = EAFNOSUPPORT;
    return -1;
}
#endif

#ifdef NO_BPF_LOOP
/* Gives the helper a number that the verifier does not know. */
static void hide_bpf_loop(const union bpf_attr *program) {
    struct bpf_insn *code = (struct bpf_insn *)program->insns;
    for (struct bpf_insn *at = code; at < code + program->insn_cnt; at++)
        if (at->code == (BPF_JMP | BPF_CALL) && at->src_reg == 0 && at->imm == BPF_FUNC_loop)
            at->imm = 9999;
}

long syscall(long number, ...) {
    long word[6];
    va_list arguments;
    va_start(arguments, number);
    for (int i = 0; i < 6; i++) word[i] = va_arg(arguments, long);
    va_end(arguments);
    if (number == SYS_bpf && (int)word[0] == BPF_PROG_LOAD) hide_bpf_loop((void *)word[1]);
    return REAL(syscall)(number, word[0], word[1], word[2], word[3], word[4], word[5]);
}
#endif
