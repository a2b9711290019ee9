/* A QEMU plugin. Whenever the program calls getppid, it prints how many instructions that thread has run. */
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* From QEMU's plugin interface, whose header its packages lack. */
typedef uint64_t plugin;
struct block;
size_t qemu_plugin_tb_n_insns(const struct block *);
void qemu_plugin_register_vcpu_tb_trans_cb(plugin, void (*)(plugin, struct block *));
void qemu_plugin_register_vcpu_tb_exec_cb(struct block *, void (*)(unsigned, void *), int flags, void *);
void qemu_plugin_register_vcpu_syscall_ret_cb(plugin, void (*)(plugin, unsigned, int64_t, int64_t));
int qemu_plugin_version = 5;

enum { GETPPID = 173 };
static __thread uint64_t count __attribute__((tls_model("initial-exec")));

static void ran(unsigned cpu, void *length) { count += (uintptr_t)length; }

static void translated(plugin id, struct block *block) {
    qemu_plugin_register_vcpu_tb_exec_cb(block, ran, 0, (void *)qemu_plugin_tb_n_insns(block));
}

static void called(plugin id, unsigned cpu, int64_t number, int64_t result) {
    if (number == GETPPID) fprintf(stderr, "instructions %llu\n", (unsigned long long)count);
}

int qemu_plugin_install(plugin id, const void *info, int argc, char **argv) {
    qemu_plugin_register_vcpu_tb_trans_cb(id, translated);
    qemu_plugin_register_vcpu_syscall_ret_cb(id, called);
    return 0;
}
