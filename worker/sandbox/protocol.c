#include "worker/sandbox/protocol.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/file.h"
#include "shared/base/text.h"
#include "shared/base/version.h"
#include "worker/sandbox/packet.h"

#define BYTES_MAX (INT64_C(1) << 60)

/* Messages may hold secrets, so sending and receiving wipe this after use. On the stack, the probes
 * against a stack clash would make every slot touch all of these pages. */
static char encoded[MESSAGE_BYTES_MAX];

/* One description of each message serves for writing and reading, so the two cannot drift apart. */
struct wire {
    bool out;
    size_t written; /* It passes the size of `encoded` if the message does not fit. */
    struct slice in;
    bool broken;
    bool is_foreign; /* The message comes from another release. */
};

static const char *pass_field(struct wire *wire, const char *text)
{
    if (wire->out) {
        size_t size = (text ? strlen(text) : 0) + 1;
        if (wire->written + size <= sizeof encoded)
            memcpy(encoded + wire->written, text ? text : "", size);
        wire->written += size;
        return text;
    }
    const char *field = wire->in.data;
    const char *end = memchr(field, '\0', wire->in.size);
    wire->broken |= !end;
    if (end)
        wire->in = slice_from(wire->in, (size_t)(end - field) + 1);
    return end ? field : "";
}

static void pass_text(struct wire *wire, char **text)
{
    const char *field = pass_field(wire, *text);
    if (!wire->out)
        *text = string_copy(field);
}

static void pass_number(struct wire *wire, int64_t *number, int64_t least, int64_t most)
{
    if (wire->out) {
        pass_field(wire, text_of_integer(*number).text);
    } else if (!text_to_integer(pass_field(wire, NULL), number) || *number < least ||
               *number > most) {
        wire->broken = true;
        *number = least;
    }
}

static void pass_list(struct wire *wire, struct strings *list)
{
    int64_t count = (int64_t)list->count;
    pass_number(wire, &count, 0, (int64_t)wire->in.size);
    for (int64_t i = 0; i < count; i++) {
        const char *field = pass_field(wire, wire->out ? list->items[i] : NULL);
        if (!wire->out)
            strings_add(list, field);
    }
}

static void pass_error(struct wire *wire, struct error *error)
{
    const char *name = pass_field(wire, error_name(error->code));
    const char *text = pass_field(wire, error->code == ERR_NONE ? "" : error->message);
    if (wire->out)
        return;
    enum error_code code = ERR_NONE;
    while (code < ERROR_CODE_COUNT && strcmp(error_name(code), name) != 0)
        code++;
    wire->broken |= code == ERROR_CODE_COUNT;
    error_record(error, wire->broken ? ERR_SYSTEM : code, 0, "%s", text);
}

static void pass_fixed_text(struct wire *wire, char *text, size_t size)
{
    const char *field = pass_field(wire, text);
    if (!wire->out)
        wire->broken |= (size_t)snprintf(text, size, "%s", field) >= size;
}

static void pass_window(struct wire *wire, struct terminal_size *window)
{
    pass_number(wire, &window->rows, 0, UINT16_MAX);
    pass_number(wire, &window->columns, 0, UINT16_MAX);
}

static void pass_sandbox(struct wire *wire, struct sandbox_spec *spec)
{
    pass_text(wire, &spec->tree);
    pass_number(wire, &spec->memory_bytes, 1, BYTES_MAX);
    pass_number(wire, &spec->disk_bytes, 1, BYTES_MAX);
    pass_number(wire, &spec->cpu_us_per_second, 10000, BYTES_MAX);
    pass_number(wire, &spec->processes, 1, INT32_MAX);
    pass_number(wire, &spec->has_network, 0, 1);
    pass_list(wire, &spec->mount_sources);
    pass_list(wire, &spec->mount_targets);
    pass_list(wire, &spec->mount_modes);
    pass_list(wire, &spec->read_only_paths);
    pass_number(wire, &spec->demands, 0, DEMAND_ALL);
    pass_text(wire, &spec->container);
    pass_text(wire, &spec->tenant);
    pass_list(wire, &spec->denied);
    pass_number(wire, &spec->is_joinable, 0, 1);
    pass_number(wire, &spec->is_resident, 0, 1);
    wire->broken |= spec->mount_targets.count != spec->mount_sources.count ||
                    spec->mount_modes.count != spec->mount_sources.count ||
                    spec->mount_sources.count > SANDBOX_MOUNTS_MAX;
}

static void pass_step(struct wire *wire, struct step_spec *spec)
{
    pass_number(wire, &spec->kind, 0, STEP_KIND_COUNT - 1);
    pass_list(wire, &spec->argv);
    pass_list(wire, &spec->environment);
    pass_text(wire, &spec->directory);
    pass_number(wire, &spec->timeout_ms, 1, BYTES_MAX);
    pass_number(wire, &spec->is_last, 0, 1);
    pass_list(wire, &spec->folders);
    pass_window(wire, &spec->terminal);
    pass_number(wire, &spec->output_bytes, 0, BYTES_MAX);
    pass_list(wire, &spec->texts);
    wire->broken |= spec->argv.count == 0 || spec->texts.count % 2 != 0;
}

static void pass_exit(struct wire *wire, struct step_exit *exit)
{
    pass_number(wire, &exit->code, -1, 255);
    pass_number(wire, &exit->signal, 0, 64);
    pass_number(wire, &exit->timed_out, 0, 1);
    pass_error(wire, &exit->error);
}

static void pass_end(struct wire *wire, struct sandbox_end *end)
{
    pass_error(wire, &end->error);
    pass_number(wire, &end->has_cgroup, 0, 1);
    pass_number(wire, &end->cpu_us, 0, INT64_MAX);
    pass_number(wire, &end->peak_memory_bytes, 0, INT64_MAX);
    pass_number(wire, &end->oom_kills, 0, INT64_MAX);
    pass_number(wire, &end->isolation, 0, ISOLATION_ALL);
    pass_number(wire, &end->backend, 0, BACKEND_KIND_COUNT - 1);
    pass_number(wire, &end->limits_met, 0, MET_ALL);
    pass_fixed_text(wire, end->container, sizeof end->container);
}

static void pass_message(struct wire *wire, struct message *message)
{
    int64_t version = PROTOCOL_VERSION;
    pass_number(wire, &version, 1, INT32_MAX);
    wire->is_foreign = !wire->broken && version != PROTOCOL_VERSION;
    pass_number(wire, &message->type, 0, MESSAGE_TYPE_COUNT - 1);
    size_t fd_count = 0;
    switch ((enum message_type)message->type) {
    case MESSAGE_READY:
        wire->is_foreign |=
            !text_equal(pass_field(wire, RUNFLEET_VERSION), RUNFLEET_VERSION) && !wire->broken;
        pass_error(wire, &message->ready);
        pass_number(wire, &message->room_bytes, 0, BYTES_MAX);
        break;
    case MESSAGE_CONNECT:
    case MESSAGE_JOIN:
        fd_count = 1;
        break;
    case MESSAGE_OPEN:
        pass_sandbox(wire, &message->open);
        break;
    case MESSAGE_SPAWN:
        pass_step(wire, &message->spawn);
        fd_count = STREAM_COUNT;
        break;
    case MESSAGE_SIGNAL:
        pass_number(wire, &message->signal, 1, 64);
        break;
    case MESSAGE_EXITED:
        pass_exit(wire, &message->exited);
        break;
    case MESSAGE_MEASURE:
        pass_number(wire, &message->precedes_call, 0, 1);
        break;
    case MESSAGE_MEASURED:
    case MESSAGE_CLOSED:
        pass_end(wire, &message->closed);
        break;
    case MESSAGE_RESIZE:
        pass_window(wire, &message->resize);
        break;
    case MESSAGE_DENY:
        pass_list(wire, &message->deny);
        break;
    case MESSAGE_GRANTS:
        pass_number(wire, &message->adopts_grants, 0, 1);
        break;
    case MESSAGE_HELLO:
        pass_text(wire, &message->hello.store);
        pass_text(wire, &message->hello.python);
        pass_number(wire, &message->hello.strictness, 0, STRICTNESS_STRICT);
        pass_list(wire, &message->hello.denied);
        break;
    case MESSAGE_CLOSE:
    case MESSAGE_TYPE_COUNT:
        break;
    }
    wire->broken |= message->fd_count != fd_count;
}

int message_encode(const struct message *message, struct slice *ret_bytes)
{
    struct wire wire = { .out = true };
    pass_message(&wire, (struct message *)message); /* Writing changes nothing. */
    if (wire.broken || wire.written > sizeof encoded) {
        explicit_bzero(encoded, sizeof encoded);
        errno = wire.broken ? EPROTO : EMSGSIZE;
        return -1;
    }
    *ret_bytes = (struct slice){ encoded, wire.written };
    return 0;
}

int message_decode(struct slice bytes, struct message *message)
{
    struct wire wire = { .in = bytes };
    pass_message(&wire, message);
    errno = wire.is_foreign ? EPROTONOSUPPORT : EPROTO;
    return wire.is_foreign || wire.broken || wire.in.size > 0 ? -1 : 0;
}

int message_send(int socket_fd, const struct message *message)
{
    struct slice bytes;
    if (message_encode(message, &bytes) < 0)
        return -1;
    int status = packet_send(socket_fd, bytes, message->fds, message->fd_count);
    explicit_bzero(encoded, bytes.size);
    return status;
}

int message_receive(int socket_fd, struct message *message)
{
    message->fd_count = STREAM_COUNT;
    ssize_t size =
        packet_receive(socket_fd, encoded, sizeof encoded, message->fds, &message->fd_count);
    if (size <= 0)
        return (int)size;
    int status = message_decode((struct slice){ encoded, (size_t)size }, message);
    explicit_bzero(encoded, (size_t)size);
    return status < 0 ? -1 : 1;
}

int64_t sandbox_cores(const struct sandbox_spec *spec)
{
    return (spec->cpu_us_per_second - 1) / 1000000 + 1;
}

void sandbox_spec_done(struct sandbox_spec *spec)
{
    free(TAKE(spec->tree));
    free(TAKE(spec->container));
    free(TAKE(spec->tenant));
    strings_done(&spec->denied);
    strings_done(&spec->mount_sources);
    strings_done(&spec->mount_targets);
    strings_done(&spec->mount_modes);
    strings_done(&spec->read_only_paths);
}

void step_spec_done(struct step_spec *spec)
{
    strings_done(&spec->argv);
    strings_done(&spec->environment);
    free(TAKE(spec->directory));
    strings_done(&spec->folders);
    strings_done(&spec->texts);
}

void message_done(struct message *message)
{
    free(TAKE(message->hello.store));
    free(TAKE(message->hello.python));
    strings_done(&message->hello.denied);
    sandbox_spec_done(&message->open);
    step_spec_done(&message->spawn);
    strings_done(&message->deny);
    while (message->fd_count > 0)
        fd_close(&message->fds[--message->fd_count]);
}
