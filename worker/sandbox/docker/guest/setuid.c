#include "worker/sandbox/docker/guest/setuid.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdint.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "shared/base/memory.h"

#define NONE (-1)
#define CREATING (O_CREAT | (O_TMPFILE & ~O_DIRECTORY))
#define X32_BIT 0x40000000U

struct call {
    unsigned number;
    int mode_argument;  /* NONE if a filter cannot see the mode. The call then seems missing. */
    int flags_argument; /* NONE if the mode always counts. */
};

/* Since Linux 5.1 a new call has one number on all of these architectures. */
#define FCHMODAT2 452
static const struct call recent_calls[] = {
    { FCHMODAT2, 2, NONE },
    { SYS_openat2, NONE, NONE },
    { SYS_io_uring_setup, NONE, NONE },
};

static const struct call own_calls[] = {
    { SYS_fchmod, 1, NONE },  { SYS_fchmodat, 2, NONE },
    { SYS_mknodat, 2, NONE }, { SYS_openat, 3, 2 },
#ifdef SYS_open
    { SYS_chmod, 1, NONE },   { SYS_creat, 1, NONE },
    { SYS_mknod, 1, NONE },   { SYS_open, 2, 1 },
#endif
};

#if defined(__x86_64__)
#define OWN_ARCHITECTURE AUDIT_ARCH_X86_64
/* The same calls in the same order, as a 32-bit program numbers them. */
static const struct call i386_calls[] = {
    { 94, 1, NONE }, { 306, 2, NONE }, { 297, 2, NONE }, { 295, 3, 2 },
    { 15, 1, NONE }, { 8, 1, NONE },   { 14, 1, NONE },  { 5, 2, 1 },
};
#elif defined(__aarch64__)
#define OWN_ARCHITECTURE AUDIT_ARCH_AARCH64
#else
#define OWN_ARCHITECTURE 0 /* Nothing matches, so no run with a writable mount works. */
#endif

static void add(struct buffer *program, uint16_t code, uint32_t value, size_t if_true,
                size_t if_false)
{
    const struct sock_filter instruction = { code, (uint8_t)if_true, (uint8_t)if_false, value };
    buffer_add(program, &instruction, sizeof instruction);
}

static void load(struct buffer *program, size_t offset)
{
    add(program, BPF_LD | BPF_W | BPF_ABS, (uint32_t)offset, 0, 0);
}

/* Its lower half, as these architectures are little-endian. */
static void load_argument(struct buffer *program, int index)
{
    load(program, offsetof(struct seccomp_data, args) + (size_t)index * sizeof(uint64_t));
}

static void answer(struct buffer *program, uint32_t action)
{
    add(program, BPF_RET | BPF_K, action, 0, 0);
}

/* Runs `block`, which ends in an answer, if what was loaded equals `value`. Owns `block`. */
static void add_case(struct buffer *program, uint32_t value, struct buffer block)
{
    add(program, BPF_JMP | BPF_JEQ | BPF_K, value, 0, block.size / sizeof(struct sock_filter));
    buffer_add_slice(program, buffer_slice(&block));
    buffer_done(&block);
}

static struct buffer check_call(const struct call *call)
{
    struct buffer block = { 0 };
    if (call->mode_argument == NONE) {
        answer(&block, SECCOMP_RET_ERRNO | ENOSYS);
        return block;
    }
    if (call->flags_argument != NONE) {
        load_argument(&block, call->flags_argument);
        add(&block, BPF_JMP | BPF_JSET | BPF_K, CREATING, 1, 0);
        answer(&block, SECCOMP_RET_ALLOW);
    }
    load_argument(&block, call->mode_argument);
    add(&block, BPF_JMP | BPF_JSET | BPF_K, S_ISUID | S_ISGID, 0, 1);
    answer(&block, SECCOMP_RET_ERRNO | EPERM);
    answer(&block, SECCOMP_RET_ALLOW);
    return block;
}

static struct buffer check_architecture(const struct call *calls, size_t count)
{
    struct buffer block = { 0 };
    load(&block, offsetof(struct seccomp_data, nr));
    add(&block, BPF_ALU | BPF_AND | BPF_K, ~X32_BIT, 0, 0);
    for (size_t i = 0; i < count; i++)
        add_case(&block, calls[i].number, check_call(&calls[i]));
    for (size_t i = 0; i < ARRAY_LENGTH(recent_calls); i++)
        add_case(&block, recent_calls[i].number, check_call(&recent_calls[i]));
    answer(&block, SECCOMP_RET_ALLOW);
    return block;
}

struct buffer setuid_filter(void)
{
    struct buffer program = { 0 };
    load(&program, offsetof(struct seccomp_data, arch));
    add_case(&program, OWN_ARCHITECTURE, check_architecture(own_calls, ARRAY_LENGTH(own_calls)));
#if defined(__x86_64__)
    add_case(&program, AUDIT_ARCH_I386, check_architecture(i386_calls, ARRAY_LENGTH(i386_calls)));
#endif
    answer(&program, SECCOMP_RET_KILL_PROCESS);
    return program;
}
