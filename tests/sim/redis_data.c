/* The keys, and the commands on them. Every value is a list of fields: a string has one without a
 * name, and the members of a set, sorted or not, are the names of its fields. */
#include <stdlib.h>
#include <string.h>

#include "shared/base/map.h"
#include "shared/base/text.h"
#include "tests/sim/redis.h"
#include "tests/sim/trace.h"

struct field {
    struct buffer name, value;
};

struct value {
    char *key;
    struct field *fields;
    size_t count;
    int64_t expires_ms; /* 0 if it does not. */
};

struct redis_snapshot {
    struct map values;
};

static struct map values;
static int identity;

static int64_t now_ms(void)
{
    return unix_us_at(now_us()) / MILLISECONDS;
}

void resp_add_number(struct buffer *out, char type, int64_t number)
{
    buffer_add_char(out, type);
    buffer_add_text(out, text_of_integer(number).text);
    buffer_add(out, "\r\n", 2);
}

void resp_add_string(struct buffer *out, struct slice text)
{
    resp_add_number(out, '$', text.data ? (int64_t)text.size : -1);
    if (!text.data)
        return;
    buffer_add_slice(out, text);
    buffer_add(out, "\r\n", 2);
}

static void value_free(void *subject)
{
    struct value *value = subject;
    if (!value)
        return;
    for (size_t i = 0; i < value->count; i++) {
        buffer_done(&value->fields[i].name);
        buffer_done(&value->fields[i].value);
    }
    free(value->fields);
    free(value->key);
    free(value);
}

static struct value *find(struct slice key)
{
    struct value *value = map_get(&values, key);
    if (!value || (value->count > 0 && (value->expires_ms == 0 || value->expires_ms > now_ms())))
        return value;
    value_free(map_remove(&values, key));
    return NULL;
}

static struct value *add_value(struct map *map, struct slice key)
{
    struct value *value = NEW(struct value);
    value->key = memory_copy(key.data, key.size);
    value_free(map_put(map, key, value));
    return value;
}

static struct value *find_or_add(struct slice key)
{
    struct value *value = find(key);
    return value ? value : add_value(&values, key);
}

static struct field *find_field(const struct value *value, struct slice name)
{
    for (size_t i = 0; value && i < value->count; i++)
        if (value->fields[i].name.size == name.size &&
            slice_equal(buffer_slice(&value->fields[i].name), name))
            return &value->fields[i];
    return NULL;
}

static struct slice read_field(const struct value *value, struct slice name)
{
    const struct field *field = find_field(value, name);
    return field ? buffer_slice(&field->value) : (struct slice){ 0 };
}

/* Gives whether the field is new. */
static bool write_field(struct value *value, struct slice name, struct slice text)
{
    struct field *field = find_field(value, name);
    bool is_new = !field;
    if (is_new) {
        value->fields = memory_resize(value->fields, value->count + 1, sizeof *field);
        field = &value->fields[value->count++];
        *field = (struct field){ 0 };
        buffer_add_slice(&field->name, name);
    }
    buffer_truncate(&field->value, 0);
    buffer_add_slice(&field->value, text);
    return is_new;
}

static void remove_field(struct value *value, struct field *field)
{
    buffer_done(&field->name);
    buffer_done(&field->value);
    *field = value->fields[--value->count];
}

static int64_t integer_of(struct slice word)
{
    int64_t integer = 0;
    if (word.data && !text_to_integer(word.data, &integer))
        fail("Redis is given \"%s\" for an integer", word.data);
    return integer;
}

static void ping(struct redis_command command, struct buffer *out)
{
    (void)command;
    buffer_add_text(out, "+PONG\r\n");
}

static void info(struct redis_command command, struct buffer *out)
{
    (void)command;
    AUTO_FREE char *text =
        string_format("# Server\r\nrun_id:server%d\r\nmaster_replid:history%d\r\nmaxmemory:0\r\n"
                      "maxmemory_policy:noeviction\r\nevicted_keys:0\r\n",
                      identity, identity);
    resp_add_string(out, slice_of(text));
}

static void config_get(struct redis_command command, struct buffer *out)
{
    if (!text_equal(command.words[2].data, "maxmemory-policy"))
        fail("the model of Redis lacks the setting %s", command.words[2].data);
    resp_add_number(out, '*', 2);
    resp_add_string(out, command.words[2]);
    resp_add_string(out, slice_of("noeviction"));
}

static void tell_time(struct redis_command command, struct buffer *out)
{
    (void)command;
    resp_add_number(out, '*', 2);
    resp_add_string(out, slice_of(text_of_integer(unix_us_at(now_us()) / SECONDS).text));
    resp_add_string(out, slice_of(text_of_integer(unix_us_at(now_us()) % SECONDS).text));
}

static void get(struct redis_command command, struct buffer *out)
{
    resp_add_string(out, read_field(find(command.words[1]), slice_of("")));
}

static void set(struct redis_command command, struct buffer *out)
{
    int64_t expires_ms = 0;
    for (size_t i = 3; i < command.count; i++) {
        if (text_equal(command.words[i].data, "PX")) {
            expires_ms = now_ms() + integer_of(command.words[++i]);
        } else if (!text_equal(command.words[i].data, "NX")) {
            fail("the model of Redis lacks SET's option %s", command.words[i].data);
        } else if (find(command.words[1])) {
            resp_add_string(out, (struct slice){ 0 });
            return;
        }
    }
    struct value *value = add_value(&values, command.words[1]);
    write_field(value, slice_of(""), command.words[2]);
    value->expires_ms = expires_ms;
    buffer_add_text(out, "+OK\r\n");
}

static void del(struct redis_command command, struct buffer *out)
{
    resp_add_number(out, ':', find(command.words[1]) != NULL);
    value_free(map_remove(&values, command.words[1]));
}

static void expire(struct redis_command command, struct buffer *out)
{
    struct value *value = find(command.words[1]);
    if (value)
        value->expires_ms = integer_of(command.words[2]) +
                            (text_equal(command.words[0].data, "PEXPIRE") ? now_ms() : 0);
    resp_add_number(out, ':', value != NULL);
}

static void hget(struct redis_command command, struct buffer *out)
{
    resp_add_string(out, read_field(find(command.words[1]), command.words[2]));
}

static void hmget(struct redis_command command, struct buffer *out)
{
    const struct value *value = find(command.words[1]);
    resp_add_number(out, '*', (int64_t)command.count - 2);
    for (size_t i = 2; i < command.count; i++)
        resp_add_string(out, read_field(value, command.words[i]));
}

static void hgetall(struct redis_command command, struct buffer *out)
{
    const struct value *value = find(command.words[1]);
    resp_add_number(out, '*', value ? 2 * (int64_t)value->count : 0);
    for (size_t i = 0; value && i < value->count; i++) {
        resp_add_string(out, buffer_slice(&value->fields[i].name));
        resp_add_string(out, buffer_slice(&value->fields[i].value));
    }
}

static void hlen(struct redis_command command, struct buffer *out)
{
    const struct value *value = find(command.words[1]);
    resp_add_number(out, ':', value ? (int64_t)value->count : 0);
}

static void hset(struct redis_command command, struct buffer *out)
{
    struct value *value = find_or_add(command.words[1]);
    int64_t added = 0;
    for (size_t i = 2; i + 1 < command.count; i += 2)
        added += write_field(value, command.words[i], command.words[i + 1]);
    resp_add_number(out, ':', added);
}

static void hincrby(struct redis_command command, struct buffer *out)
{
    struct value *value = find_or_add(command.words[1]);
    int64_t sum = integer_of(read_field(value, command.words[2])) + integer_of(command.words[3]);
    write_field(value, command.words[2], slice_of(text_of_integer(sum).text));
    resp_add_number(out, ':', sum);
}

static void remove_fields(struct redis_command command, struct buffer *out)
{
    struct value *value = find(command.words[1]);
    int64_t removed = 0;
    for (size_t i = 2; i < command.count; i++) {
        struct field *field = find_field(value, command.words[i]);
        if (field)
            remove_field(value, field);
        removed += field != NULL;
    }
    resp_add_number(out, ':', removed);
}

static void sadd(struct redis_command command, struct buffer *out)
{
    resp_add_number(out, ':',
                    write_field(find_or_add(command.words[1]), command.words[2], slice_of("")));
}

/* Gives all members in one page, as Redis does for a small set. */
static void sscan(struct redis_command command, struct buffer *out)
{
    const struct value *value = find(command.words[1]);
    resp_add_number(out, '*', 2);
    resp_add_string(out, slice_of("0"));
    resp_add_number(out, '*', value ? (int64_t)value->count : 0);
    for (size_t i = 0; value && i < value->count; i++)
        resp_add_string(out, buffer_slice(&value->fields[i].name));
}

static void zadd(struct redis_command command, struct buffer *out)
{
    resp_add_number(out, ':',
                    write_field(find_or_add(command.words[1]), command.words[3], command.words[2]));
}

static void zremrangebyscore(struct redis_command command, struct buffer *out)
{
    struct value *value = find(command.words[1]);
    int64_t removed = 0;
    for (size_t i = value ? value->count : 0; i-- > 0;) {
        double score = strtod(value->fields[i].value.data, NULL);
        if (score < strtod(command.words[2].data, NULL) ||
            score > strtod(command.words[3].data, NULL))
            continue;
        remove_field(value, &value->fields[i]);
        removed++;
    }
    resp_add_number(out, ':', removed);
}

/* Workers ask this of the index of blobs, which is empty, as no simulated run stores one. */
static void zrangebyscore(struct redis_command command, struct buffer *out)
{
    if (find(command.words[1]))
        fail("the model of Redis lacks ZRANGEBYSCORE for a set that has members");
    resp_add_number(out, '*', 0);
}

static int compare_scores_downward(const void *one, const void *other)
{
    double a = strtod(((const struct field *)one)->value.data, NULL);
    double b = strtod(((const struct field *)other)->value.data, NULL);
    return (a < b) - (a > b);
}

static void zrevrange(struct redis_command command, struct buffer *out)
{
    const struct value *value = find(command.words[1]);
    size_t rank = (size_t)integer_of(command.words[2]);
    if (!slice_equal(command.words[2], command.words[3]))
        fail("the model of Redis lacks ZREVRANGE for more than one member");
    if (!value || rank >= value->count) {
        resp_add_number(out, '*', 0);
        return;
    }
    qsort(value->fields, value->count, sizeof *value->fields, compare_scores_downward);
    resp_add_number(out, '*', 2);
    resp_add_string(out, buffer_slice(&value->fields[rank].name));
    resp_add_string(out, buffer_slice(&value->fields[rank].value));
}

static const struct {
    const char *name;
    size_t least_words;
    void (*execute)(struct redis_command command, struct buffer *out);
} commands[] = {
    { "HMGET", 3, hmget },
    { "HSET", 4, hset },
    { "HGET", 3, hget },
    { "EVALSHA", 3, scripts_eval_sha },
    { "TIME", 1, tell_time },
    { "PEXPIRE", 3, expire },
    { "PEXPIREAT", 3, expire },
    { "GET", 2, get },
    { "SET", 3, set },
    { "DEL", 2, del },
    { "INFO", 1, info },
    { "HLEN", 2, hlen },
    { "HINCRBY", 4, hincrby },
    { "HGETALL", 2, hgetall },
    { "HDEL", 3, remove_fields },
    { "SADD", 3, sadd },
    { "SREM", 3, remove_fields },
    { "SSCAN", 3, sscan },
    { "ZADD", 4, zadd },
    { "ZSCORE", 3, hget },
    { "ZRANGEBYSCORE", 4, zrangebyscore },
    { "ZREVRANGE", 5, zrevrange },
    { "ZREM", 3, remove_fields },
    { "ZREMRANGEBYSCORE", 4, zremrangebyscore },
    { "CONFIG", 3, config_get },
    { "PING", 1, ping },
    { "EVAL", 3, scripts_eval },
    { "SCRIPT", 3, scripts_load },
};

void redis_execute(struct redis_command command, struct buffer *out)
{
    for (size_t i = 0; i < ARRAY_LENGTH(commands); i++) {
        if (strcmp(commands[i].name, command.words[0].data) == 0 &&
            command.count >= commands[i].least_words) {
            commands[i].execute(command, out);
            return;
        }
    }
    fail("the model of Redis lacks the command %s with %zu words", command.words[0].data,
         command.count);
}

const char *redis_peek(const char *key, const char *field)
{
    struct slice text = read_field(find(slice_of(key)), slice_of(field));
    return text.data ? text.data : "";
}

static void copy_value(void *subject, void *map)
{
    const struct value *value = subject;
    struct value *copy = add_value(map, slice_of(value->key));
    copy->expires_ms = value->expires_ms;
    for (size_t i = 0; i < value->count; i++)
        write_field(copy, buffer_slice(&value->fields[i].name),
                    buffer_slice(&value->fields[i].value));
}

struct redis_snapshot *redis_take_snapshot(void)
{
    struct redis_snapshot *snapshot = NEW(struct redis_snapshot);
    map_visit(&values, copy_value, &snapshot->values);
    return snapshot;
}

void redis_restore(struct redis_snapshot *snapshot)
{
    map_clear(&values, value_free);
    if (snapshot)
        values = snapshot->values;
    free(snapshot);
}

void redis_change_identity(void)
{
    identity++;
}
