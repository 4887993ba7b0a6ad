#include "shared/schema_registry/fetch.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "shared/base/text.h"
#include "shared/format/base64.h"

enum {
    HTTP_OK = 200,
    HTTP_UNAUTHORIZED = 401,
    HTTP_FORBIDDEN = 403,
    HTTP_NOT_FOUND = 404,
    HTTP_TOO_MANY_REQUESTS = 429,
    /* The registry's own codes. 40402, between them, is for a version. */
    SUBJECT_NOT_FOUND = 40401,
    SCHEMA_NOT_FOUND = 40403,
};

#define LATEST_VERSION (-1)

static const char *const type_names[] = {
    [SCHEMA_AVRO] = "AVRO",
    [SCHEMA_JSON] = "JSON",
    [SCHEMA_PROTOBUF] = "PROTOBUF",
    NULL,
};

/* One schema's fetch. Its functions fail with ERR_MALFORMED where the schema is unusable. */
struct walk {
    struct schema_transport *transport;
    enum schema_type type;
    struct strings begun, ended; /* The paths of references. */
    struct buffer texts[SCHEMA_REFERENCES_MAX + 1];
    size_t count, bytes;
};

static const char *advise(long status)
{
    if (status == HTTP_UNAUTHORIZED || status == HTTP_FORBIDDEN)
        return "check the login in --schema-registry, and that it may read schemas";
    if (status / 100 == 3)
        return "no redirect is followed, so give --schema-registry the final URL";
    if (status / 100 == 5 || status == HTTP_TOO_MANY_REQUESTS)
        return "see the registry's log";
    return "check that --schema-registry is the URL of a schema registry";
}

/* The body is not quoted, as a server may repeat the login there. */
static int refuse_answer(const struct schema_transport *transport, const char *path, long status,
                         struct error *err)
{
    return error_set(err, ERR_UNREACHABLE,
                     "the schema registry at %.200s answers GET %.200s with HTTP %ld%s; %s",
                     transport->url, path, status,
                     status == HTTP_OK ? ", but not as its API says" : "", advise(status));
}

static int refuse_size(struct error *err)
{
    return error_set(err, ERR_MALFORMED, "it has more than %zu bytes with its references",
                     DECODER_SCHEMA_BYTES_MAX);
}

/* Gives the registry's description of a schema, or NULL if it has no such schema. */
static int look_up(struct walk *walk, const char *path, struct json **ret_found, struct error *err)
{
    struct schema_answer answer = { 0 };
    int status = walk->transport->get(walk->transport, path, &answer, err);
    AUTO_BUFFER struct buffer body = answer.body;
    if (status < 0)
        return -1;
    if (answer.status == HTTP_OK && answer.is_too_long)
        return refuse_size(err);
    AUTO_JSON struct json *document = NULL;
    json_parse_data(buffer_slice(&body), &document, &(struct error){ 0 });
    int64_t code = json_integer(json_get(document, "error_code"), 0);
    if (answer.status == HTTP_NOT_FOUND && code >= SUBJECT_NOT_FOUND && code <= SCHEMA_NOT_FOUND)
        *ret_found = NULL;
    else if (answer.status == HTTP_OK && json_get_string(document, "schema"))
        *ret_found = TAKE(document);
    else
        return refuse_answer(walk->transport, path, answer.status, err);
    return 0;
}

static int add_text(struct walk *walk, const struct json *found, struct error *err)
{
    const char *given = json_get_string(found, "schema");
    struct buffer *text = &walk->texts[walk->count++];
    if (walk->type != SCHEMA_PROTOBUF)
        buffer_add_text(text, given);
    else if (!base64_decode(text, given))
        return error_set(err, ERR_UNREACHABLE,
                         "the schema registry at %.200s ignores ?format=serialized, which Protobuf "
                         "needs; upgrade it",
                         walk->transport->url);
    walk->bytes += text->size;
    return walk->bytes > DECODER_SCHEMA_BYTES_MAX ? refuse_size(err) : 0;
}

/* A version that was deleted softly still serves the schemas that refer to it. Gives NULL for a
 * reference that no registry could have. */
static char *path_of_reference(const struct walk *walk, const char *subject, int64_t version)
{
    if (!subject || !*subject || text_equal(subject, ".") || text_equal(subject, "..") ||
        json_text_has_nul(subject) || version > INT32_MAX ||
        (version < 1 && version != LATEST_VERSION))
        return NULL;
    struct buffer path = { 0 };
    buffer_add_text(&path, "/subjects/");
    for (const unsigned char *at = (const unsigned char *)subject; *at; at++)
        buffer_printf(&path, isalnum(*at) || strchr("-._~", *at) ? "%c" : "%%%02X", *at);
    if (version == LATEST_VERSION)
        buffer_add_text(&path, "/versions/latest?deleted=false");
    else
        buffer_printf(&path, "/versions/%" PRId64 "?deleted=true", version);
    if (walk->type == SCHEMA_PROTOBUF)
        buffer_add_text(&path, "&format=serialized");
    return buffer_take_text(&path);
}

static int add_schema(struct walk *walk, const struct json *found, struct error *err);

static int add_reference(struct walk *walk, const struct json *reference, struct error *err)
{
    const char *subject = json_get_string(reference, "subject");
    int64_t version = json_integer(json_get(reference, "version"), 0);
    AUTO_FREE char *path = path_of_reference(walk, subject, version);
    if (!path)
        return error_set(err, ERR_MALFORMED, "a reference lacks a valid subject or version");
    if (strings_contain(&walk->ended, path))
        return 0;
    if (strings_contain(&walk->begun, path))
        return error_set(err, ERR_MALFORMED, "its references form a cycle through %.200s", subject);
    if (walk->begun.count == SCHEMA_REFERENCES_MAX)
        return error_set(err, ERR_MALFORMED, "it refers to more than %d schemas",
                         SCHEMA_REFERENCES_MAX);
    if (walk->begun.count - walk->ended.count == SCHEMA_REFERENCE_DEPTH_MAX)
        return error_set(err, ERR_MALFORMED, "its references are more than %d deep",
                         SCHEMA_REFERENCE_DEPTH_MAX);

    AUTO_JSON struct json *found = NULL;
    strings_add(&walk->begun, path);
    if (look_up(walk, path, &found, err) < 0)
        return -1;
    if (!found)
        return error_set(err, ERR_MALFORMED,
                         "it refers to version %" PRId64 " of %.200s, which the schema registry "
                         "does not have",
                         version, subject);
    if (add_schema(walk, found, err) < 0)
        return -1;
    strings_add(&walk->ended, path);
    return 0;
}

/* JSON is read without its schema, so the references of that are not fetched. */
static int add_schema(struct walk *walk, const struct json *found, struct error *err)
{
    JSON_FOR_EACH(reference, walk->type == SCHEMA_JSON ? NULL : json_get(found, "references"))
        if (add_reference(walk, reference, err) < 0)
            return -1;
    return add_text(walk, found, err);
}

static int read_type(struct walk *walk, const struct json *found, struct error *err)
{
    const char *name = json_get_string(found, "schemaType");
    int type = name ? text_choice(name, type_names) : SCHEMA_AVRO;
    if (type < 0)
        return error_set(err, ERR_MALFORMED, "its type is %.40s, and not AVRO, JSON or PROTOBUF",
                         name);
    walk->type = (enum schema_type)type;
    return 0;
}

/* Leaves the walk without texts if the registry has no such schema. Some registries refuse
 * ?format=serialized for other types than Protobuf, so the type is learnt first. */
static int walk_from(struct walk *walk, const struct schema_id *id, struct error *err)
{
    AUTO_BUFFER struct buffer path = { 0 };
    buffer_printf(&path, "/schemas/%s/%s", id->is_guid ? "guids" : "ids", id->text);
    AUTO_JSON struct json *found = NULL;
    if (look_up(walk, buffer_text(&path), &found, err) < 0 || read_type(walk, found, err) < 0)
        return -1;
    if (walk->type == SCHEMA_PROTOBUF) {
        json_free(TAKE(found));
        buffer_add_text(&path, "?format=serialized");
        if (look_up(walk, buffer_text(&path), &found, err) < 0)
            return -1;
    }
    return found ? add_schema(walk, found, err) : 0;
}

static void walk_done(struct walk *walk)
{
    for (size_t i = 0; i < walk->count; i++)
        buffer_done(&walk->texts[i]);
    strings_done(&walk->begun);
    strings_done(&walk->ended);
}

int schema_fetch_through(struct schema_transport *transport, const struct schema_id *id,
                         struct registered_schema **ret_schema, struct error *err)
{
    DONE(walk_done) struct walk walk = { transport, .type = SCHEMA_AVRO };
    int status = walk_from(&walk, id, err);
    if (status < 0 && err->code == ERR_UNREACHABLE)
        return -1;
    if (status < 0)
        *ret_schema =
            registered_schema_unusable("the schema %s cannot be used: %s", id->text, err->message);
    else if (walk.count == 0)
        *ret_schema = registered_schema_missing(id);
    else
        *ret_schema = registered_schema_compile(walk.type, id, walk.texts, walk.count);
    return 0;
}

struct http_transport {
    struct schema_transport transport;
    struct schema_session session;
};

static int get_by_http(struct schema_transport *transport, const char *path,
                       struct schema_answer *answer, struct error *err)
{
    struct http_transport *http = CONTAINER_OF(transport, struct http_transport, transport);
    return schema_session_get(&http->session, path, answer, err);
}

int schema_fetch(const struct schema_registry *registry, const struct schema_id *id,
                 const atomic_bool *is_interrupted, struct registered_schema **ret_schema,
                 struct error *err)
{
    struct http_transport http = { { get_by_http, registry->url },
                                   { registry, .is_interrupted = is_interrupted } };
    int status = schema_fetch_through(&http.transport, id, ret_schema, err);
    schema_session_done(&http.session);
    return status;
}

int schema_registry_probe(const struct schema_registry *registry, struct error *err)
{
    static const char path[] = "/schemas/types";
    DONE(schema_session_done) struct schema_session session = { .registry = registry };
    struct schema_answer answer = { 0 };
    int status = schema_session_get(&session, path, &answer, err);
    AUTO_BUFFER struct buffer body = answer.body;
    if (status < 0)
        return -1;
    AUTO_JSON struct json *types = NULL;
    json_parse(buffer_slice(&body), &types, &(struct error){ 0 });
    if (answer.status == HTTP_OK && json_type(types) == JSON_ARRAY)
        return 0;
    return refuse_answer(&(struct schema_transport){ .url = registry->url }, path, answer.status,
                         err);
}
