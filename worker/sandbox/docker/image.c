#include "worker/sandbox/docker/image.h"

#include <stdlib.h>
#include <string.h>

#include "shared/base/clock.h"
#include "shared/base/log.h"
#include "shared/base/path.h"
#include "shared/base/text.h"

#define PULL_PATIENCE_MS (900 * MS_PER_SECOND)
#define USUAL_PATH "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

/* An image that states no variant suits any. */
static bool suits(const struct json *image, const char *platform)
{
    AUTO_STRINGS struct strings parts = { 0 };
    strings_add_split(&parts, platform ? platform : "", '/');
    const char *variant = json_get_string(image, "Variant");
    return (parts.count < 2 ||
            text_equal(parts.items[1], json_get_string(image, "Architecture"))) &&
           (parts.count < 3 || !variant || !*variant || text_equal(parts.items[2], variant));
}

static int pull(const struct api *api, const char *name, const char *platform,
                struct worker_link *worker, struct error *err)
{
    log_info("pulling the image %s", name);
    AUTO_CALL struct call call = { "POST", .patience_ms = PULL_PATIENCE_MS,
                                   .is_wanted = worker_link_is_wanted, .context = worker };
    /* Without a tag the engine would pull them all. */
    int status = api_call(api, &call, err, "/images/create?fromImage=%s%s%s%s", name,
                          strchr(path_last(name), ':') ? "" : "&tag=latest",
                          platform ? "&platform=" : "", platform ? platform : "");
    const char *cause = json_string(json_at(call.answer, "/errorDetail/message"));
    if (status == 0 && !cause)
        cause = json_get_string(call.answer, "error");
    if (cause)
        status = error_set(err, ERR_IMAGE_UNAVAILABLE, "%.300s", cause);
    if (status == 0 || err->code == ERR_CANCELLED)
        return status;
    error_append(err, ". Check its name; one that needs a login must be pulled beforehand");
    return error_wrap(err, ERR_IMAGE_UNAVAILABLE, "cannot pull the image %s", name);
}

int image_ensure(const struct api *api, const struct json *options, struct worker_link *worker,
                 struct json **ret_image, struct error *err)
{
    const char *name = json_get_string(options, "image");
    const char *platform = json_get_string(options, "platform");
    AUTO_CALL struct call call = { .method = "GET" };
    int status = api_call(api, &call, err, "/images/%s/json", name);
    if (call.status == HTTP_NOT_FOUND || (status == 0 && !suits(call.answer, platform))) {
        if (pull(api, name, platform, worker, err) < 0)
            return -1;
        status = api_call(api, &call, err, "/images/%s/json", name);
    }
    if (status < 0)
        return call.status ? error_wrap(err, ERR_IMAGE_UNAVAILABLE, "the image %s", name) : -1;
    if (!json_get_string(call.answer, "Id") || !suits(call.answer, platform))
        return error_set(err, ERR_IMAGE_UNAVAILABLE,
                         "there is no image %s for %s; name another image or platform", name,
                         platform ? platform : "this host");
    *ret_image = TAKE(call.answer);
    return 0;
}

const char *image_digest(const struct json *image, const char *name)
{
    if (strchr(name, '@'))
        return strchr(name, '@') + 1;
    const char *first = json_string(json_at(image, "/RepoDigests/0"));
    return first && strchr(first, '@') ? strchr(first, '@') + 1 : NULL;
}

static void add_texts(struct strings *list, const struct json *array)
{
    JSON_FOR_EACH(item, array)
        if (json_string(item))
            strings_add(list, json_string(item));
}

static void add_variables(const struct json *image, struct strings *environment)
{
    struct strings all = { 0 };
    strings_add(&all, USUAL_PATH);
    JSON_FOR_EACH(item, json_at(image, "/Config/Env")) {
        const char *text = json_string(item) ? json_string(item) : "";
        AUTO_FREE char *name = memory_copy(text, strcspn(text, "="));
        if (strchr(text, '='))
            strings_set_variable(&all, name, strchr(text, '=') + 1);
    }
    strings_set_variables(&all, environment);
    strings_done(environment);
    *environment = all;
}

int image_complete_step(const struct json *image, const char *workdir, struct step_spec *step,
                        struct error *err)
{
    if (step->kind != STEP_COMMAND)
        return 0;
    add_variables(image, &step->environment);
    if (!text_equal(step->argv.items[0], IMAGE_ENTRY_POINT))
        return 0;

    struct strings argv = { 0 };
    add_texts(&argv, json_at(image, "/Config/Entrypoint"));
    if (step->argv.count == 1)
        add_texts(&argv, json_at(image, "/Config/Cmd"));
    for (size_t i = 1; i < step->argv.count; i++)
        strings_add(&argv, step->argv.items[i]);
    if (argv.count == 0)
        return error_set(err, ERR_COMMAND_NOT_FOUND,
                         "the image has neither an entry point nor a command; name a program in "
                         "place of " IMAGE_ENTRY_POINT);
    strings_done(&step->argv);
    step->argv = argv;

    const char *directory = workdir ? workdir : json_string(json_at(image, "/Config/WorkingDir"));
    if (directory && directory[0] == '/') {
        free(step->directory);
        step->directory = string_copy(directory);
    }
    return 0;
}
