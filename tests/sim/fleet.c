#include "tests/sim/fleet.h"

#include <openssl/pem.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "shared/base/file.h"
#include "shared/base/log.h"
#include "shared/record/deferred.h"
#include "shared/record/delayed.h"
#include "shared/record/topics.h"
#include "shared/unit/publication.h"
#include "tests/sim/chance.h"
#include "tests/sim/checks.h"
#include "tests/sim/kernel.h"
#include "tests/sim/reloads.h"
#include "tests/sim/sandbox.h"
#include "tests/sim/setup.h"
#include "tests/sim/ticks.h"
#include "tests/sim/trace.h"
#include "worker/process/host.h"

#define WORKERS_MOST 8

static struct {
    char *private_key_path, *public_key_path;
    struct key *key;
    struct process template;
    struct process *workers[WORKERS_MOST];
    int size, started;
    bool is_stopping;
} fleet;

/* A file in memory leaves nothing behind. */
static int make_file(struct slice content)
{
    int fd = memfd_create("simulated", MFD_CLOEXEC);
    if (fd < 0 || fd_write_all(fd, content) < 0 || lseek(fd, 0, SEEK_SET) < 0)
        abort();
    return fd;
}

static char *make_path(struct slice content)
{
    return string_format("/proc/self/fd/%d", make_file(content));
}

static char *save_pem(BIO *pem)
{
    char *text = NULL;
    long size = BIO_get_mem_data(pem, &text);
    char *path = make_path((struct slice){ text, (size_t)size });
    BIO_reset(pem);
    return path;
}

/* The key is always the same, so that signatures repeat with their seed. */
void fleet_prepare(void)
{
    EVP_PKEY *pair =
        EVP_PKEY_new_raw_private_key(EVP_PKEY_ED25519, NULL, (unsigned char[32]){ 1 }, 32);
    BIO *pem = BIO_new(BIO_s_mem());
    PEM_write_bio_PrivateKey(pem, pair, NULL, NULL, 0, NULL, NULL);
    fleet.private_key_path = save_pem(pem);
    PEM_write_bio_PUBKEY(pem, pair);
    fleet.public_key_path = save_pem(pem);
    BIO_free(pem);
    EVP_PKEY_free(pair);
    if (key_load_private(fleet.private_key_path, &fleet.key, &(struct error){ 0 }) < 0)
        abort();
}

const struct key *fleet_key(void)
{
    return fleet.key;
}

/* What a worker logs goes into the trace. */
void log_line(enum log_level level, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    AUTO_FREE char *message = string_vformat(format, arguments);
    va_end(arguments);
    const char *who = current_process() ? current_process()->name : "";
    if (level >= LOG_LEVEL_WARNING)
        trace_headline(who, "%s: %s", log_level_names[level], message);
    else
        trace_detail(who, "%s: %s", log_level_names[level], message);
}

static int run_worker(struct process *process)
{
    AUTO_BUFFER struct buffer line = { 0 };
    buffer_printf(
        &line, "runfleet-worker %s --worker-name %s --slots %d --window %d --lease-seconds %d",
        setup.is_once ? "once" : "", process->name, setup.slots, setup.window, setup.lease_seconds);
    buffer_printf(&line, " --memory-mb %d", setup.memory_mb);
    if (setup.drain_seconds >= 0)
        buffer_printf(&line, " --drain-seconds %d", setup.drain_seconds);
    trace_headline(process->name, "starts: %s", line.data);
    buffer_printf(&line,
                  " --brokers kafka:9092 --redis-url redis://redis --python /bin/sh --config %s "
                  "--audit-key %s --trust %s",
                  config_path_of(process), fleet.private_key_path, fleet.public_key_path);
    if (setup.has_schema_registry)
        buffer_add_text(&line, " --schema-registry http://simulated");
    if (setup.is_once || !setup.uses_registry)
        buffer_add_text(&line, " --units simulated");

    AUTO_STRINGS struct strings argv = { 0 };
    strings_add_split(&argv, line.data, ' ');
    if (!setup.is_once)
        strings_add_owned(&argv, ticks_flag(fleet.started));
    const struct program program = { "runfleet-worker", "",
                                     (const struct command *const[]){ &serve_command, &once_command,
                                                                      NULL } };
    return program_run(&program, (int)argv.count, argv.items);
}

static void start_worker(void *unused);

static void on_end(struct process *process)
{
    sandboxes_kill_all(process);
    check_exit(process);
    int index = 0;
    while (fleet.workers[index] != process)
        index++;
    for (fleet.size--; index < fleet.size; index++)
        fleet.workers[index] = fleet.workers[index + 1];
    if (!setup.is_once)
        timeline_after(chance_scaled(300 * MILLISECONDS, 5 * SECONDS), start_worker, NULL);
}

static void start_worker(void *unused)
{
    (void)unused;
    if (fleet.is_stopping)
        return;
    struct process *process = fleet.workers[fleet.size++] = NEW(struct process);
    *process = fleet.template;
    snprintf(process->name, sizeof process->name, "w%d", ++fleet.started % 100000);
    process->main = run_worker;
    process->on_end = on_end;
    process_start(process);
}

/* Owns `record`. */
static void add_to_registry(struct buffer record)
{
    cluster_append(&(struct kafka_record){ topic_name(FLEET, TOPIC_UNITS).text,
                                           .value = buffer_slice(&record) });
    buffer_done(&record);
}

static void publish_units(void)
{
    AUTO_JSON struct json *manifests = unit_manifests();
    JSON_FOR_EACH(manifest, manifests) {
        AUTO_PROBLEMS struct problems problems = { 0 };
        AUTO(unit_free) struct unit *unit = unit_new(manifest, "", &problems);
        if (!unit)
            fail("the manifest of %s is not valid", json_get_string(manifest, "unit_id"));
        add_to_registry(publication_write(&(struct publisher){ fleet.key, FLEET }, unit, manifest));
    }
}

void fleet_revoke(int version)
{
    add_to_registry(
        revocation_write(&(struct publisher){ fleet.key, FLEET }, "revocable", version, NULL));
}

void fleet_start(void)
{
    for (const struct route *route = routes; route < routes + ROUTE_COUNT; route++) {
        cluster_create(route->topic, setup.partitions);
        cluster_create(route->results_topic, 2);
    }
    cluster_create(topic_name(FLEET, TOPIC_AUDIT).text, CHANCE_PICK(1, 3));
    for (enum topic topic = TOPIC_DEAD; topic < TOPIC_COUNT; topic++)
        cluster_create(topic_name(FLEET, topic).text, topic == TOPIC_DELAYED ? DELAYED_PARTITIONS
                                                      : topic == TOPIC_DEFERRED
                                                          ? deferred_spread(setup.partitions)
                                                          : 1);
    if (setup.uses_registry)
        publish_units();
    for (int i = 0; i < setup.workers; i++)
        timeline_after(i * chance_between(0, 300 * MILLISECONDS), start_worker, NULL);
}

void fleet_stop(void)
{
    fleet.is_stopping = true;
    for (int i = 0; i < fleet.size; i++)
        if (fleet.workers[i]->stopped_us == 0)
            kernel_send_sigterm(fleet.workers[i]);
}

int fleet_size(void)
{
    return fleet.size;
}

struct process *fleet_worker(int index)
{
    return fleet.workers[index];
}

struct process *fleet_template(void)
{
    return &fleet.template;
}

void fleet_start_once(void)
{
    AUTO_BUFFER struct buffer lines = { 0 };
    for (int i = 0; i < job_count(); i++) {
        AUTO_FREE char *line = job_print(job_at(i));
        buffer_printf(&lines, "%s\n", line);
        trace_detail("client", "writes %s: %.200s", job_at(i)->id, line);
    }
    if (dup2(make_file(buffer_slice(&lines)), STDIN_FILENO) < 0 ||
        dup2(make_file(slice_of("")), STDOUT_FILENO) < 0)
        abort();
    start_worker(NULL);
}

struct buffer fleet_once_output(void)
{
    struct buffer output = { 0 };
    lseek(STDOUT_FILENO, 0, SEEK_SET);
    while (fd_read_some(STDOUT_FILENO, MIB, &output) > 0)
        continue;
    return output;
}
