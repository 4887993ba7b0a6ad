#include "worker/plan/container.h"

int container_compile(const struct order *order, struct plan *plan, struct error *err)
{
    (void)plan;
    return order->has_containers
               ? error_set(err, ERR_NOT_SUPPORTED, "this release does not support containers")
               : 0;
}

void container_describe(const struct plan *plan, const struct sandbox_end *end,
                        struct json *sandbox)
{
    (void)plan;
    struct json *container = NULL;
    if (json_parse(slice_of(end->container), &container, &(struct error){ 0 }) == 0)
        json_add(sandbox, "container", container);
}
