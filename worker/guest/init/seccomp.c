#include "guest/init/seccomp.h"

#include <errno.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>

/* After the C library's headers, to which these give way. */
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/in6.h>
#include <linux/netlink.h>
#include <linux/seccomp.h>

/* Any program can also make its calls as a 32-bit one, by other numbers. */
#if defined(__x86_64__)
#define ARCH_64 AUDIT_ARCH_X86_64
#define ARCH_32 AUDIT_ARCH_I386
enum { SOCKET_32 = 359, SOCKETPAIR_32 = 360, SETSOCKOPT_32 = 366 };
enum { ADD_KEY_32 = 286, REQUEST_KEY_32 = 287, KEYCTL_32 = 288 };
#elif defined(__aarch64__) && __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__
#define ARCH_64 AUDIT_ARCH_AARCH64
#define ARCH_32 AUDIT_ARCH_ARM
enum { SOCKET_32 = 281, SOCKETPAIR_32 = 288, SETSOCKOPT_32 = 294 };
enum { ADD_KEY_32 = 309, REQUEST_KEY_32 = 310, KEYCTL_32 = 311 };
#else
#error "init's seccomp filter knows the system calls of x86-64 and arm64 only"
#endif
enum { FCNTL_32 = 55, FCNTL64_32 = 221 };
enum { SOCKETCALL_32 = 102, SYSLOG_32 = 103, IO_URING_SETUP_32 = 425 };
enum { X32_CALL_BIT = 0x40000000, SOCKET_TYPE_BITS = 0xf };

enum { MAX_CONDITIONS = 4, MAX_RULE_INSTRUCTIONS = 3 * MAX_CONDITIONS + 1, ALLOW = 0 };

/* Some bits of a 32-bit word of struct seccomp_data have this value. */
struct seccomp_condition {
    uint32_t offset, mask, value;
};

struct seccomp_rule {
    uint32_t error; /* An errno, or ALLOW. */
    struct seccomp_condition when[MAX_CONDITIONS];
};

/* clang-format off */
#define BITS(member, mask, value) {offsetof(struct seccomp_data, member), mask, value}
/* clang-format on */
#define CALL(number) BITS(arch, UINT32_MAX, ARCH_64), BITS(nr, UINT32_MAX, number)
#define CALL_32(number) BITS(arch, UINT32_MAX, ARCH_32), BITS(nr, UINT32_MAX, number)
/* The low half, which is all that the kernel reads of an int. */
#define ARGUMENT(index, value) BITS(args[index], UINT32_MAX, value)
#define SOCKET(family, protocol) CALL(SYS_socket), ARGUMENT(0, family), ARGUMENT(2, protocol)

/* The first that matches decides, and a call that matches none is allowed. Most errors are those
 * of a kernel built without the feature, which programs know how to do without. */
static const struct seccomp_rule rules[] = {
    /* A flow label holds an address of the caller's choice, and lingers after its socket. */
    {EPERM, {CALL(SYS_setsockopt), ARGUMENT(1, IPPROTO_IPV6), ARGUMENT(2, IPV6_FLOWLABEL_MGR)}},

    /* A write hint stays on a file's inode. Older kernels let any reader of the file set it. */
    {EPERM, {CALL(SYS_fcntl), ARGUMENT(1, F_SET_RW_HINT)}},
    {EPERM, {CALL_32(FCNTL_32), ARGUMENT(1, F_SET_RW_HINT)}},
    {EPERM, {CALL_32(FCNTL64_32), ARGUMENT(1, F_SET_RW_HINT)}},

    /* Only the sockets whose remains network_leftovers.c looks for. */
    {ALLOW, {CALL(SYS_socket), ARGUMENT(0, AF_UNIX)}},
    /* Not NETLINK_GENERIC, which lists TCP's past destinations. */
    {ALLOW, {SOCKET(AF_NETLINK, NETLINK_ROUTE)}},
    {ALLOW, {SOCKET(AF_NETLINK, NETLINK_KOBJECT_UEVENT)}},
    {ALLOW, {SOCKET(AF_NETLINK, NETLINK_SOCK_DIAG)}},
    /* With protocol 0, these types mean SCTP and DCCP. */
    {ESOCKTNOSUPPORT, {CALL(SYS_socket), BITS(args[1], SOCKET_TYPE_BITS, SOCK_SEQPACKET)}},
    {ESOCKTNOSUPPORT, {CALL(SYS_socket), BITS(args[1], SOCKET_TYPE_BITS, SOCK_DCCP)}},
    {ALLOW, {SOCKET(AF_INET, 0)}},
    {ALLOW, {SOCKET(AF_INET, IPPROTO_TCP)}},
    {ALLOW, {SOCKET(AF_INET, IPPROTO_UDP)}},
    {ALLOW, {SOCKET(AF_INET, IPPROTO_ICMP)}},
    {ALLOW, {SOCKET(AF_INET6, 0)}},
    {ALLOW, {SOCKET(AF_INET6, IPPROTO_TCP)}},
    {ALLOW, {SOCKET(AF_INET6, IPPROTO_UDP)}},
    {ALLOW, {SOCKET(AF_INET6, IPPROTO_ICMPV6)}},
    {EPROTONOSUPPORT, {CALL(SYS_socket)}},
    {ALLOW, {CALL(SYS_socketpair), ARGUMENT(0, AF_UNIX)}},
    {EOPNOTSUPP, {CALL(SYS_socketpair)}},

    /* A ring makes sockets and sets their options where no filter sees it. */
    {ENOSYS, {CALL(SYS_io_uring_setup)}},
    /* A user's keys and the kernel's log are shared by all containers. Not every engine's filter
     * refuses these. */
    {ENOSYS, {CALL(SYS_add_key)}},
    {ENOSYS, {CALL(SYS_request_key)}},
    {ENOSYS, {CALL(SYS_keyctl)}},
    {EPERM, {CALL(SYS_syslog)}},

    /* socketcall keeps its arguments where a filter cannot read them, so 32-bit programs, which
     * mostly use it, get no sockets. */
    {ENOSYS, {CALL_32(SOCKETCALL_32)}},
    {ENOSYS, {CALL_32(SOCKET_32)}},
    {ENOSYS, {CALL_32(SOCKETPAIR_32)}},
    {ENOSYS, {CALL_32(SETSOCKOPT_32)}},
    {ENOSYS, {CALL_32(IO_URING_SETUP_32)}},
    {ENOSYS, {CALL_32(ADD_KEY_32)}},
    {ENOSYS, {CALL_32(REQUEST_KEY_32)}},
    {ENOSYS, {CALL_32(KEYCTL_32)}},
    {EPERM, {CALL_32(SYSLOG_32)}},
    {ENOSYS, {BITS(arch, UINT32_MAX, ARCH_64), BITS(nr, X32_CALL_BIT, X32_CALL_BIT)}},
};

struct seccomp_program {
    struct sock_filter code[ARRAY_LEN(rules) * MAX_RULE_INSTRUCTIONS + 1];
    unsigned short len;
};

static void add_statement(struct seccomp_program *filter, uint16_t operation, uint32_t operand)
{
    filter->code[filter->len++] = (struct sock_filter)BPF_STMT(operation, operand);
}

static void add_rule(struct seccomp_program *filter, const struct seccomp_rule *rule)
{
    size_t count = 0;
    while (count < MAX_CONDITIONS && rule->when[count].mask)
        count++;
    for (size_t i = 0; i < count; i++) {
        const struct seccomp_condition *condition = &rule->when[i];
        uint8_t to_next_rule = (uint8_t)(3 * (count - 1 - i) + 1);
        add_statement(filter, BPF_LD | BPF_W | BPF_ABS, condition->offset);
        add_statement(filter, BPF_ALU | BPF_AND | BPF_K, condition->mask);
        filter->code[filter->len++] = (struct sock_filter)BPF_JUMP(
            BPF_JMP | BPF_JEQ | BPF_K, condition->value, 0, to_next_rule);
    }
    add_statement(filter, BPF_RET | BPF_K,
                  rule->error == ALLOW ? SECCOMP_RET_ALLOW : SECCOMP_RET_ERRNO | rule->error);
}

bool seccomp_install(struct error *err)
{
    struct seccomp_program filter = {0};
    for (size_t i = 0; i < ARRAY_LEN(rules); i++)
        add_rule(&filter, &rules[i]);
    add_statement(&filter, BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
    struct sock_fprog program = {.len = filter.len, .filter = filter.code};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) != 0 ||
        prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) != 0)
        return error_set(err, ERR_SYSTEM,
                         "cannot install a seccomp filter: %m. The engine's kernel must have "
                         "seccomp, and its processor must be the image's own, not an emulated one");
    return true;
}
